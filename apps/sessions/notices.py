"""What people are told of a request, besides what its entries say."""

import json
from collections.abc import Collection
from uuid import UUID

from apps.sessions.models import Generation, Segment
from playhead.generating import turns_off_a_tool
from playhead.request import Repair
from playhead.sessions.packing import added_repairs


def tools_turned_off(calls: Collection[UUID]) -> dict[UUID, list[str]]:
    """By model call, each tool that was left out of it and not out of the call before, and why."""
    manifests = Generation.objects.filter(pk__in=calls).values_list("pk", "manifest")
    added = {call: added_repairs(manifest) for call, manifest in manifests}
    # A change of provider can add a repair for every entry, which is too many to name in a query.
    segments = Segment.objects.filter(generations__in=[call for call in added if added[call]])
    wanted = {digest for digests in added.values() for digest in digests}
    stored = segments.values_list("digest", "data")
    repairs = {digest: Repair(*json.loads(bytes(data))) for digest, data in stored if digest in wanted}
    return {
        call: [repairs[digest].reason for digest in digests if turns_off_a_tool(repairs[digest])]
        for call, digests in added.items()
    }
