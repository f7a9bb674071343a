tilesmith_test(client
  SOURCES client_test.cc released_requests_test.cc
  DEPS tilesmith_cli tilesmith_test_daemon)
tilesmith_python_test(cli)
tilesmith_python_test(kernel_commands)
tilesmith_python_test(python_client)
