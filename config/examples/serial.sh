#!/usr/bin/env bash
# Pipes a serial port into tanhd. The device prints lines such as "21.5,48", which become the
# channels rig.temperature and rig.humidity. Any other line, such as a greeting, is left out.
#
#   serial.sh /dev/ttyUSB0 [/run/tanhd/ingest.sock]
set -euo pipefail

socat -u "OPEN:$1,b115200,rawer" - |
    sed -unE 's/^(-?[0-9.]+), *(-?[0-9.]+)\r?$/rig temperature=\1,humidity=\2/p' |
    socat -u - "UNIX-CONNECT:${2:-/run/tanhd/ingest.sock}"
