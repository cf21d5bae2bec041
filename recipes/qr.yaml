description: The pairing QR code is drawn, and scans
extends: _probe
network: none
run: node /ocdock/probes/qr.ts
