"""Receives OTLP/HTTP on loopback, and appends each request to traces.jsonl or logs.jsonl as OTLP JSON.

python eval/telemetry/receive.py FOLDER PORT
"""

import base64
import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

KINDS = {"traces": ExportTraceServiceRequest, "logs": ExportLogsServiceRequest}


def with_hex_ids(record):
    """OTLP's JSON differs from protobuf's here."""
    ids = {"traceId", "spanId", "parentSpanId"} & record.keys()
    return record | {key: base64.b64decode(record[key]).hex() for key in ids}


def receiver(folder, port):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            signal = self.path.removeprefix("/v1/")
            request = KINDS[signal].FromString(self.rfile.read(int(self.headers["Content-Length"])))
            document = json.loads(MessageToJson(request, use_integers_for_enums=True), object_hook=with_hex_ids)
            with (folder / f"{signal}.jsonl").open("a") as file:
                print(json.dumps(document), file=file)
            self.send_response(200)
            self.end_headers()

    folder.mkdir(parents=True, exist_ok=True)
    return HTTPServer(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    receiver(Path(sys.argv[1]), int(sys.argv[2])).serve_forever()
