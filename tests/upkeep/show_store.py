"""Opens the store as any command does, and prints what its server answers at each address of a record.

It imports nothing of the tests, and runs under any release.
"""

import json
import sys
import warnings
from datetime import datetime
from pathlib import Path


def answers(record):
    from evalweb.core.startup import start

    start()
    warnings.filterwarnings("ignore", "StreamingHttpResponse must consume")
    from django.test import Client
    from django.utils import timezone

    # Quarantines and invitations run out.
    timezone.now = lambda: datetime.fromisoformat(record["made_at"])
    program = Client(HTTP_HOST="localhost", HTTP_AUTHORIZATION=f"Bearer {record['token']}")
    person = Client(HTTP_HOST="localhost")
    assert person.post("/sign-in/", record["sign_in"]).status_code == 302, "the password no longer works"

    def get(client, address):
        response = client.get(address, follow=True)
        text = b"".join(response).decode()
        if response.status_code != 200:
            return f"status {response.status_code}: {text}"
        return json.loads(text) if response["Content-Type"].startswith("application/json") else text

    return {
        "api": {address: get(program, f"/api/v1{address}") for address in record["api"]},
        "pages": {address: get(person, address) for address in record["pages"]},
    }


if __name__ == "__main__":
    print(json.dumps(answers(json.loads(Path(sys.argv[1]).read_text()))))
