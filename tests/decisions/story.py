"""Requests, jobs, events, outcomes, retries, erasures and expiry, all at once on two servers.

Every value of a subject holds a marker. In the end each acknowledged record that wasn't erased is
there once, and no marker of an erased subject is anywhere.
"""

import asyncio
import random
import struct
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count, cycle

import httpx
import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.decisions.searching import contents
from tests.support.data import impute_and_one_hot
from tests.support.servers import Server, Worker, wait_until
from whyserve import Registry
from whyserve.api.runtime import Runtime
from whyserve.config.settings import Settings
from whyserve.methods import METHODS

MODEL_OF = {
    **dict.fromkeys(["tree_shap", "exact_shap", "kernel_shap", "lime"], "trees"),
    **dict.fromkeys(["shap_interactions", "anchors", "leave_one_out"], "trees"),
    **dict.fromkeys(["linear_shap", "counterfactual"], "linear"),
    **dict.fromkeys(["deep_shap", "deeplift", "integrated_gradients"], "network"),
}
KEYS = {"WHYSERVE_API_KEYS": "first,second", "WHYSERVE_ADMIN_KEYS": "admin"}
ROUNDS, ERASED_PER_ROUND, SUBJECTS, EXPIRING = 5, 4, 36, 4


def register_models(registry):
    draw = np.random.default_rng(0)
    data = pd.DataFrame({"debt": draw.uniform(0, 1e9, 200), "age": draw.uniform(20, 70, 200)})
    data["job"] = draw.choice(["fixed", "part", "own"], 200)
    labels = np.where(data["debt"] / 1e7 > data["age"] + 9 * (data["job"] == "own"), "bad", "good")
    finals = {
        "trees": [GradientBoostingClassifier(n_estimators=5, random_state=0)],
        "linear": [StandardScaler(), LogisticRegression()],
        "network": [StandardScaler(), MLPClassifier([4], solver="lbfgs", tol=0.1, random_state=0)],
    }
    spec = {"decision": {"output": "bad", "threshold": 0.5}, "id_column": "who", "background": 5}
    spec["attributes"] = ["faith"]
    for name, steps in finals.items():
        model = make_pipeline(impute_and_one_hot(), *steps).fit(data, labels)
        registry.register(name, model, data.assign(who="x", faith="x"), **spec)


@dataclass(frozen=True)
class Subject:
    number: int

    @property
    def id(self):
        return self.text("id")

    @property
    def debt(self):
        return 31_415_926.25 + self.number * 20_202_021

    def text(self, kind):
        return f"{kind}-{self.number}-mark"

    def row(self, is_bad=False):
        age = self.text("bad") if is_bad else 20 + self.number
        row = {"who": self.id, "debt": self.debt, "age": age, "job": self.text("job")}
        return row | {"faith": self.text("faith")}

    def markers(self):
        texts = [*map(self.text, ("id", "job", "bad", "team", "note", "faith")), str(self.debt)]
        return [*(text.encode() for text in texts), struct.pack("d", self.debt)]


@dataclass
class Call:
    route: str
    body: dict
    headers: dict
    explained: list  # the subjects whose rows are good
    answers: list = field(default_factory=list)


class Story:
    def __init__(self, servers, replica, seed):
        """`replica` is a third server's runtime, in this process, to expire at a known moment."""
        self.servers, self.replica, self.draw = servers, replica, random.Random(seed)
        self.calls, self.gone, self.numbers = [], set(), count()
        self.methods, self.logged = cycle(MODEL_OF), []

    def play(self):
        live = [Subject(number) for number in range(SUBJECTS)]
        old, live = live[:EXPIRING], live[EXPIRING:]
        self.at_once(
            [self.new(route, old, "tree_shap", True) for route in ("/explain", "/jobs") * 2]
        )
        self.request("PUT", "/models/trees/monitor", json={"every": "2s"}).raise_for_status()
        self.at_once([self.outcomes(old), *self.events(old[0]), *self.events(old[1], is_bad=True)])
        self.wait_for_jobs()
        cut_off = time.time()
        for turn in range(ROUNDS):
            # A subject that is being erased is in no new call, or the outcome would be open.
            self.draw.shuffle(live)
            erased = [live.pop() for _ in range(ERASED_PER_ROUND * bool(turn))]
            steps = [partial(self.send, call) for call in self.draw.sample(self.calls, 4)]
            steps += [self.new("/explain", live, self.draw.choice([*MODEL_OF])) for _ in range(8)]
            steps += [self.new("/jobs", live, next(self.methods)) for _ in range(5)]
            steps += [self.new("/jobs", live, "tree_shap", group_by="team", summarize=True)]
            steps += [self.outcomes(live), *self.events(self.draw.choice(live), not turn % 3)]
            steps += [step for _, step, _ in self.draw.sample(self.logged, 2)]
            self.gone.update(erased)
            if turn == 2:
                steps.append(partial(self.erase_and_die, erased.pop()))
            if turn == 3:
                steps.append(partial(self.replica.eraser.expire, cut_off))
                self.gone.update(old)
            steps += [partial(self.erase, each, at) for each in erased for at in (0, 1)]
            self.at_once(steps)
            if turn == 2:
                wait_until(lambda: not self.replica.log.pending_erasures())
                self.servers[0].start()
        self.wait_for_jobs()
        self.at_once([partial(self.send, call) for call in self.calls])
        self.at_once([step for _, step, _ in self.logged])
        self.wait_for_jobs()
        wait_until(lambda: not self.request("GET", "/models/trees/monitor").json()["pending"])
        wait_until(self.replica.log.scrub)
        return live

    def at_once(self, steps):
        self.draw.shuffle(steps)
        with ThreadPoolExecutor(8) as threads:
            for done in [threads.submit(step) for step in steps]:
                done.result()

    def new(self, route, subjects, method, always_recorded=False, **fields):
        draw = self.draw
        chosen = draw.sample(subjects, draw.choice([1, 3, 4] if route == "/explain" else [1, 4, 4]))
        bad = chosen[1 : draw.choice([1, 2])]
        rows = [each.row(each in bad) for each in chosen]
        body = {"model_id": MODEL_OF[method], "method": method, "on_error": "skip"} | fields
        if "group_by" in fields:
            rows = [
                row | {"team": each.text("team")} for row, each in zip(rows, chosen, strict=True)
            ]
        elif METHODS[method].result_kind == "explanations":
            body |= {"record": always_recorded or draw.random() < 0.8, "reasons": {}}
            body["summarize"] = draw.random() < 0.5
            if route == "/jobs":
                body["keep"] = ["note", "debt"]
                for row, each in zip(rows, chosen, strict=True):
                    row["note"] = each.text("note")
            if draw.random() < 0.3:
                body["background"] = [each.row() for each in draw.sample(subjects, 3)]
        if draw.random() < 0.3:
            body["ids"] = [row.pop("who") for row in rows]
        headers = {"Authorization": f"Bearer {draw.choice(['first', 'second'])}"}
        headers["Idempotency-Key"] = f"key {next(self.numbers)}"
        good = [each for each in chosen if each not in bad]
        self.calls.append(call := Call(route, body | {"instances": rows}, headers, good))
        return partial(self.send, call)

    def outcomes(self, subjects):
        """They aren't sent again after an expiry, which keeps nothing to know them by."""
        ids = [each.id for each in self.draw.sample(subjects, 4)]
        body = {"ids": ids, "labels": [self.draw.choice(["bad", "good"]) for _ in ids]}
        step = partial(self.post, "/models/trees/outcomes", json=body)
        self.logged += [(None, step, False)] * (subjects[0].number >= EXPIRING)
        return step

    def events(self, subject, is_bad=False):
        """A logged request and its response."""
        headers = {"ce-specversion": "1.0", "ce-source": "/", "ce-id": f"call {next(self.numbers)}"}
        bodies = {
            "request": {"instances": [subject.row(is_bad)]},
            "response": {"predictions": [0.5]},
        }
        for kind, body in bodies.items():
            own = headers | {"ce-type": f"org.kubeflow.serving.inference.{kind}"}
            step = partial(self.post, "/models/trees/events", headers=own, json=body)
            self.logged.append((subject, step, kind == "request" and not is_bad))
            yield step

    def post(self, path, **fields):
        self.request("POST", path, len(str(fields)) % 2, **fields).raise_for_status()

    def request(self, method, path, first=0, headers=None, **fields):
        """As a client does: to the other server if one is dead, and again after a 503."""
        servers, headers = cycle(self.servers[first:] + self.servers[:first]), headers or {}

        def reply():
            with suppress(httpx.TransportError):
                given = {"Authorization": "Bearer admin"} | headers
                reply = next(servers).http.request(method, path, headers=given, **fields)
                return reply.status_code != 503 and reply

        return wait_until(reply, what=f"{method} {path}")

    def send(self, call):
        first = (len(call.answers) + len(call.explained)) % 2
        reply = self.request("POST", call.route, first, call.headers, json=call.body)
        if reply.status_code == 409 and self.gone & set(call.explained):
            assert reply.json()["code"] == "record_erased"
        else:
            assert reply.is_success, reply.text
            call.answers.append(reply.json())

    def erase(self, subject, first):
        reply = self.request("DELETE", "/decisions", first, params={"id": subject.id})
        assert reply.status_code == 200, reply.text
        listed = self.request("GET", "/decisions", 1 - first, params={"id": subject.id})
        assert listed.json()["decisions"] == []

    def erase_and_die(self, subject):
        """Nobody asks for this erasure again, so the other server must finish it."""
        with ThreadPoolExecutor(1) as thread:
            headers = {"Authorization": "Bearer admin"}
            erasing = thread.submit(
                self.servers[0].http.delete, f"/decisions?id={subject.id}", headers=headers
            )
            while not erasing.done():
                if subject.id in [each.subject for each in self.replica.log.pending_erasures()]:
                    break
            self.servers[0].kill()

    def jobs(self):
        return {call.answers[0]["id"]: call for call in self.calls if call.route == "/jobs"}

    def wait_for_jobs(self):
        for job in self.jobs():
            wait_until(lambda job=job: self.request("GET", f"/jobs/{job}").json()["finished_at"])
        wait_until(lambda: not self.request("GET", "/models/trees/events").json()["pending"])

    def check_records(self):
        """Gives the records that are left."""
        listed = self.request("GET", "/decisions?limit=500").json()
        assert not listed["page"]["next"]
        expected, allowed, gone = Counter(), Counter(), {each.id for each in self.gone}
        for call in self.calls:
            kept = [each.id for each in call.explained if each not in self.gone]
            results = call.answers
            if call.route == "/jobs":
                (job,) = {answer["id"] for answer in call.answers}
                if (status := self.request("GET", f"/jobs/{job}").json())["status"] != "succeeded":
                    # Without a row of its background, it can't give the numbers that it began with.
                    assert gone & {row["who"] for row in call.body.get("background", ())}, status
                    allowed.update(kept)
                    continue
                results = [self.request("GET", f"/jobs/{job}/result").json()]
                if "group_by" not in call.body:
                    section = METHODS[call.body["method"]].result_kind
                    assert [entry["id"] for entry in results[0][section]] == kept
            if call.body.get("record"):
                stamps = {stamp(entry) for result in results for entry in result["explanations"]}
                stamps = [each for each in stamps if each[0] not in gone]
                assert sorted(each[0] for each in stamps) == sorted(kept)
                expected.update(stamps)
        found = Counter(map(stamp, listed["decisions"]))
        assert not expected - found
        logged = Counter(
            each.id for each, _, is_row in self.logged if is_row and each not in self.gone
        )
        assert (
            logged <= Counter(each[0] for each in (found - expected).elements()) <= allowed + logged
        )
        return listed["decisions"]

    def replies(self, records):
        paths = ["/jobs?limit=500", "/decisions?limit=500"]
        paths += [f"/models/trees/{name}" for name in ("events", "monitor", "fairness", "review")]
        paths += [f"/decisions/{record['record_id']}" for record in records]
        for job in self.jobs():
            paths += [f"/jobs/{job}", f"/jobs/{job}/result", f"/jobs/{job}/result?format=csv"]
            paths.append(f"/jobs/{job}/result?format=csv&layout=wide")
        return {path: self.request("GET", path, at % 2).content for at, path in enumerate(paths)}


def stamp(entry):
    return entry["id"], entry["record_id"], entry["created_at"]


def places_of(subjects, stored):
    markers = [marker for subject in subjects for marker in subject.markers()]
    found = ((place, m, content.find(m)) for place, content in stored.items() for m in markers)
    return [
        (place, m, stored[place][max(0, at - 200) : at + 60]) for place, m, at in found if at >= 0
    ]


async def runtime_of(settings):
    return Runtime(settings)


def tell(location, files, seed, redis=None, database_url=None, env=None):
    """`files` gives all that the registry and the log hold, as bytes by name."""
    register_models(Registry(location))
    settings = {"redis_url": redis and redis.url, "database_url": database_url}
    env = KEYS | (env or {}) | {"WHYSERVE_JOB_LEASE_S": "3"}
    env |= {f"WHYSERVE_{name.upper()}": value or "" for name, value in settings.items()}
    processes = [Server(location, env=env) for _ in range(2)]
    processes += [Worker(location, redis.url, env)] if redis else []
    with ExitStack() as stack:
        replica = asyncio.run(runtime_of(Settings(registry=location, **settings)))
        stack.enter_context(closing(replica.log))
        with ThreadPoolExecutor() as threads:
            list(threads.map(stack.enter_context, processes))
        story = Story(processes[:2], replica, seed)
        live = story.play()
        replies, stored = story.replies(story.check_records()), dict(contents(files()))
        if redis:
            redis.client.config_set("rdbcompression", "no")
            dumps = {
                f"redis {key}": redis.client.dump(key) or b"" for key in redis.client.scan_iter()
            }
            stored |= contents({name: name.encode() + dump for name, dump in dumps.items()})
        logs = {f"log of process {at}": each.log().encode() for at, each in enumerate(processes)}
    assert places_of(story.gone, replies | stored | logs) == []
    # The search does find those who weren't erased, also inside the jobs' results.
    for part in ("/chunks/", "log"):
        found = {marker for place, marker, _ in places_of(live, stored) if part in place}
        assert {marker[:3] for marker in found} >= {b"id-", b"job", b"fai"}, part
    assert any(marker.startswith(b"note") for _, marker, _ in places_of(live, replies))
