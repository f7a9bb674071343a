import subprocess
import unittest

from harness import ROOT, WORKLOAD, TestCase, rows_request, run, wait_until
from tilesmith import Tls


class Security(TestCase):
    def setUp(self):
        self.pem = self.folder()
        subprocess.run([ROOT / "tests/server/make_certificates.sh", self.pem], check=True)

    def flags(self, **files):
        return [f"--tls_{flag}={self.pem / name}" for flag, name in files.items()]

    def identity(self, name):
        return self.flags(cert=f"{name}.crt", key=f"{name}.key")

    def admits(self, daemon, *flags):
        """Asks through the command, and so through the C++ client."""
        health = run("tilesmith", "health", "--server", daemon.address, *flags)
        tile = run("tilesmith", "tile", WORKLOAD, "--server", daemon.address, *flags)
        self.assertEqual(health.returncode, tile.returncode, tile.stderr)
        if tile.returncode != 0:
            self.assertIn("UNAVAILABLE", tile.stderr)
        return tile.returncode == 0

    def test_tls_serves_only_clients_that_trust_it(self):
        daemon = self.daemon(*self.identity("server"))
        trust = self.flags(ca="ca.crt")
        self.assertTrue(self.admits(daemon, *trust))
        self.assertTrue(self.admits(daemon, *trust, "--tls_server_name=tilesmith"))
        self.assertFalse(self.admits(daemon, *trust, "--tls_server_name=other"))
        self.assertFalse(self.admits(daemon, *self.flags(ca="foreign_ca.crt")))
        self.assertFalse(self.admits(daemon))

    def test_mutual_tls_keeps_out_missing_foreign_and_expired_certificates(self):
        daemon = self.daemon(*self.identity("server"), *self.flags(client_ca="ca.crt"))
        trust = self.flags(ca="ca.crt")
        self.assertTrue(self.admits(daemon, *trust, *self.identity("client")))
        self.assertFalse(self.admits(daemon, *trust))
        self.assertFalse(self.admits(daemon, *trust, *self.identity("foreign")))
        self.assertFalse(self.admits(daemon, *trust, *self.identity("expired")))

        ca, cert, key = (self.pem / name for name in ["ca.crt", "client.crt", "client.key"])
        client = self.client(daemon, tls=Tls(ca, cert, key, "tilesmith"))
        self.assertEqual(client.tile(**rows_request())["plan"]["fields"], {"rows": 91})
        error = self.refusal(self.client(daemon, tls=Tls(ca)).tile, **rows_request())
        self.assertEqual((error.code, error.reason), ("UNAVAILABLE", None))
        self.assertEqual(daemon.calls("Tile", "OK"), 2)

    def test_a_probe_takes_its_settings_from_the_environment(self):
        daemon = self.daemon(*self.identity("server"), *self.flags(client_ca="ca.crt"))
        env = {"TILESMITH_SERVER": daemon.address, "TILESMITH_TLS_SERVER_NAME": "tilesmith",
               "TILESMITH_TLS_CA": self.pem / "ca.crt",
               "TILESMITH_TLS_CERT": self.pem / "server.crt",
               "TILESMITH_TLS_KEY": self.pem / "server.key"}
        self.assertEqual(run("tilesmith", "health", env=env).stdout, "SERVING\n")

    def test_a_renewed_certificate_is_picked_up(self):
        daemon = self.daemon(*self.identity("server"), "--tls_reload_interval=1s")
        for suffix in ["crt", "key"]:
            (self.pem / f"foreign.{suffix}").replace(self.pem / f"server.{suffix}")
        health = ["health", "--server", daemon.address, *self.flags(ca="foreign_ca.crt")]
        wait_until(lambda: run("tilesmith", *health).returncode == 0)
        self.assertFalse(self.admits(daemon, *self.flags(ca="ca.crt")))

    def test_a_bad_renewal_is_logged_and_the_last_good_files_stay(self):
        daemon = self.daemon(*self.identity("server"), "--tls_reload_interval=1s")
        (self.pem / "foreign.crt").replace(self.pem / "server.crt")

        def failures():
            return [line for line in daemon.log() if line["event"] == "tls_reload_failed"]

        # By the third, gRPC has looked at its files again.
        wait_until(lambda: len(failures()) >= 3)
        self.assertIn("mismatch", failures()[0]["message"])
        self.assertTrue(self.admits(daemon, *self.flags(ca="ca.crt")))

    def test_bad_files_stop_start_up(self):
        (self.pem / "empty").touch()
        subprocess.run(["openssl", "pkey", "-in", "server.key", "-aes256", "-passout", "pass:word",
                        "-out", "locked.key"], cwd=self.pem, check=True)
        server = self.identity("server")
        for flags, *parts in [
            (self.flags(cert="server.crt"), "--tls_key"),
            (self.flags(client_ca="ca.crt"), "--tls_cert"),
            (self.flags(cert="absent", key="server.key"), "--tls_cert", "No such file"),
            (self.flags(cert="empty", key="server.key"), "--tls_cert", "PEM"),
            (self.flags(cert="server.crt", key="client.key"), "--tls_key", "mismatch"),
            (self.flags(cert="server.crt", key="locked.key"), "--tls_key", "unencrypted"),
            (self.identity("expired"), "expired"),
            (server + self.flags(client_ca="empty"), "--tls_client_ca"),
            (server + ["--tls_client_ca="], "--tls_client_ca"),
            (server + ["--tls_client_ca", ""], "--tls_client_ca"),
            (server + ["--plaintext"], "--plaintext"),
        ]:
            with self.subTest(flags):
                self.assert_does_not_start(flags, *parts)

    def test_the_client_names_a_bad_file(self):
        (self.pem / "empty").touch()
        daemon = self.daemon(*self.identity("server"))
        for flags, part in [(self.flags(ca="absent"), "No such file"),
                            (self.flags(ca="empty"), "not a PEM file"),
                            (self.flags(ca="server.key"), "CERTIFICATE"),
                            (self.flags(cert="client.crt"), "its key"),
                            (self.flags(cert="client.crt", key="server.key"),
                             "server.key does not match")]:
            result = run("tilesmith", "health", "--server", daemon.address, *flags)
            self.assertEqual(result.returncode, 2)
            self.assertIn(part, result.stderr)
        with self.assertRaisesRegex(ValueError, "server.key does not match"):
            self.client(daemon, tls=Tls(cert=self.pem / "client.crt", key=self.pem / "server.key"))


if __name__ == "__main__":
    unittest.main()
