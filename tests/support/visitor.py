"""A visitor without a browser, who sends the page's own messages."""

import json
import uuid

import httpx2


class Visitor:
    def __init__(self, url, client=None):
        self.client = client or httpx2.Client(base_url=url, timeout=180, trust_env=False)
        self._session, config = uuid.uuid4().hex, self.client.get("config").json()
        names = {own["id"]: own["props"].get("elem_id") for own in config["components"]}
        self._events = {
            (names.get(component), event): own
            for own in config["dependencies"]
            for component, event in own["targets"]
            if own["inputs"]
        }

    def join(self, element, event, *inputs, value=None):
        message = {"fn_index": self._events[element, event]["id"], "session_hash": self._session}
        return self.client.post(
            "gradio_api/queue/join", json=message | {"data": [None, *inputs], "event_data": {"value": value}}
        )

    def send(self, element, event, *inputs, value=None):
        """All that the server answers, as text."""
        wanted, answers = self.join(element, event, *inputs, value=value).raise_for_status().json()["event_id"], []
        with self.client.stream("GET", "gradio_api/queue/data", params={"session_hash": self._session}) as stream:
            for line in stream.iter_lines():
                message = json.loads(line.removeprefix("data: ") or "{}")
                answers.append(json.dumps(message.get("output"), ensure_ascii=False))
                if message.get("msg") == "process_completed" and message["event_id"] == wanted:
                    assert message["success"], message
                    return "\n".join(answers)
        raise AssertionError("the server hung up")

    def follow(self, link):
        return self.send(None, "load", link)

    def click(self, event, value=None):
        return self.send("bridge", event, value=value)

    def run_lab(self, tensor, schemes, batches=("1",), activations="gaussian"):
        return self.send("run", "click", tensor, 0, schemes, list(batches), activations, "")
