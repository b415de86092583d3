"""A traced step in the Trace Event format, which Perfetto and Chromium open."""

import json
from typing import Any

import tensorflow.compat.v1 as tf


def trace_json(metadata: tf.RunMetadata) -> str:
    """A process for each device, with as many lanes as it had ops running at once."""
    events: list[dict[str, Any]] = []
    for pid, device in enumerate(metadata.step_stats.dev_stats, 1):
        events.append(
            {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": device.device}}
        )
        busy_until: list[int] = []
        for node in sorted(device.node_stats, key=lambda node: node.all_start_micros):
            start, duration = node.all_start_micros, node.all_end_rel_micros
            lane = next((i for i, end in enumerate(busy_until) if end <= start), len(busy_until))
            busy_until[lane : lane + 1] = [start + duration]
            # The label reads "name = Type(inputs)".
            kind = node.timeline_label.partition(" = ")[2].partition("(")[0] or node.node_name
            events.append(
                {"ph": "X", "name": kind, "pid": pid, "tid": lane + 1, "ts": start, "dur": duration}
                | {"args": {"op": node.node_name}}
            )
    return json.dumps({"traceEvents": events})
