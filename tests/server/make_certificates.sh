#!/usr/bin/env bash
# make_certificates.sh DIR: writes throwaway NAME.crt and NAME.key pairs, good for two days.
set -euo pipefail
cd "$1"

new_key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes)

authority() {
  openssl req -x509 "${new_key[@]}" -subj "/CN=$1" -days 2 -keyout "$1.key" -out "$1.crt"
}

# leaf NAME AUTHORITY DAYS
leaf() {
  openssl req "${new_key[@]}" -subj "/CN=$1" -keyout "$1.key" \
    -addext subjectAltName=DNS:tilesmith,IP:127.0.0.1 -addext extendedKeyUsage=serverAuth,clientAuth |
    openssl x509 -req -CA "$2.crt" -CAkey "$2.key" -days "$3" -copy_extensions copy -out "$1.crt"
}

{
  authority ca
  authority foreign_ca
  leaf server ca 2
  leaf client ca 2
  leaf expired ca -1
  leaf foreign foreign_ca 2
} 2>openssl.log
