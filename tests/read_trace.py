"""Checks that a CEDE_TRACE file is strict JSON whose turns do not overlap, and prints how often each event occurs."""

import json
import sys
from collections import Counter
from decimal import Decimal
from pathlib import Path


def main() -> None:
    events = json.loads(Path(sys.argv[1]).read_bytes().decode("utf-8"), parse_float=Decimal)
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    free_from = dict.fromkeys(tracks, Decimal(0))
    counts: Counter[str] = Counter()
    lines = []
    groups = {}
    for event in events:
        details = event["args"]
        if event["ph"] == "X":
            if event["ts"] < free_from[event["tid"]]:
                sys.exit(f"this turn overlaps the one before: {event}")
            free_from[event["tid"]] = event["ts"] + event["dur"]
            counts[f"turn of {event['name']} on {tracks[event['tid']]}, {details['end']}"] += 1
        elif event["ph"] == "i":
            counts[f"{event['name']} of {details['task name']} on {tracks[event['tid']]}"] += 1
        elif event["ph"] == "C" and "weight" in details:
            groups[event["id"]] = f"group {event['name']}: " + ", ".join(f"{k} {v}" for k, v in details.items())
        elif event["ph"] == "C":
            lines = [f"dropped: {details['dropped']}"]
    lines += [f"written: {sum(counts.values())}", f"lasts: {max(free_from.values())} us"]
    lines += [f"{event}: {count}" for event, count in counts.items()]
    lines += groups.values()
    sys.stdout.buffer.write("".join(line + "\n" for line in lines).encode("utf-8"))


if __name__ == "__main__":
    main()
