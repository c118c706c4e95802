"""A member of the supervisors' consumer group. It fetches nothing: it is there to be given partitions.

To Kafka and to lag tools it is an ordinary consumer of the supervised topics that uses the range assignor.
"""

import asyncio
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

from aiokafka import errors
from aiokafka.coordinator.protocol import ConsumerProtocol
from aiokafka.protocol.commit import OffsetCommitRequest, OffsetFetchRequest
from aiokafka.protocol.coordination import FindCoordinatorRequest
from aiokafka.protocol.group import HeartbeatRequest, JoinGroupRequest, LeaveGroupRequest, SyncGroupRequest

from jitney_core.bus.contract import SUPERVISED, Lane
from jitney_core.bus.group_member import GroupMember, range_assignment
from jitney_core.bus.kafka.channel import REQUEST_SECONDS, BrokerAddress, Channel
from jitney_core.bus.kafka.cluster import Cluster
from jitney_core.bus.kafka.request_errors import RetriableError, check, name_of
from jitney_core.bus.layout import lanes_of
from jitney_core.errors import SettingsError
from jitney_core.process.background import stop_tasks

_HEARTBEAT_SECONDS = 0.25
_LEAVE_SECONDS = 1.5
_SESSION_SECONDS = (6, 10, 30, 60)
"""Tried in turn where a broker refuses a session as long as the lease. By default, it wants at least the first."""

_REJOIN = {errors.RebalanceInProgressError.errno, errors.IllegalGenerationError.errno, errors.MemberIdRequired.errno}
_REFUSALS = {
    errors.GroupAuthorizationFailedError.errno,
    errors.InconsistentGroupProtocolError.errno,
    errors.InvalidSessionTimeoutError.errno,
}


class KafkaMembership(GroupMember):
    def __init__(self, cluster: Cluster, group: str, client_id: str, partitions: int, lease_seconds: float) -> None:
        super().__init__()
        self._cluster = cluster
        self._group = group
        self._client_id = client_id
        self._partitions = partitions
        self._supervised = [topic for topic in SUPERVISED if topic in cluster.names]
        self._topics = [cluster.names[topic] for topic in self._supervised]
        self._sessions = [min(max(lease_seconds, 4 * _HEARTBEAT_SECONDS), 3_600), *_SESSION_SECONDS]
        self._channel: Channel | None = None
        self._member_id = ""
        self._generation: int | None = None
        self._task = asyncio.create_task(self._stay_in_group())

    async def leave(self) -> None:
        await stop_tasks(self._task)
        with suppress(RetriableError, TimeoutError):  # The session runs out instead.
            async with asyncio.timeout(_LEAVE_SECONDS):
                if member_id := self._member_id:
                    await self._flush_marks()
                    self._member_id = ""
                    await self._ask(LeaveGroupRequest(self._group, member_id))
        self._disconnect()

    async def _stay_in_group(self) -> None:
        while True:
            try:
                if self._generation is None:
                    await self._join()
                else:
                    await asyncio.sleep(_HEARTBEAT_SECONDS)
                    await self._flush_marks()
                    self._accept(await self._ask(HeartbeatRequest(self._group, self._generation, self._member_id)))
            except RetriableError as error:
                self._disconnect()
                await self._cluster.recover(f"group {self._group}: {error}")
            except Exception as error:  # Raised to the supervisor, which must not go on as if it were a member.
                self._announce(error)
                return

    async def _join(self) -> None:
        session_ms = int(self._sessions[0] * 1000)
        subscription = ConsumerProtocol.METADATA(0, self._topics, b"")
        protocols = [("range", subscription.encode())]
        joined = await self._ask(
            JoinGroupRequest(self._group, session_ms, session_ms, self._member_id, None, "consumer", protocols)
        )
        if joined.error_code == errors.InvalidSessionTimeoutError.errno and len(self._sessions) > 1:
            del self._sessions[0]
            return
        self._member_id = joined.member_id or self._member_id
        if not self._accept(joined):
            return
        members = sorted(member[0] for member in joined.members)  # Only the group's leader is told of any.
        shares = [(member, self._assignment(index, len(members))) for index, member in enumerate(members)]
        synced = await self._ask(SyncGroupRequest(self._group, joined.generation_id, self._member_id, None, shares))
        if self._accept(synced):
            self._generation = joined.generation_id
            assigned = ConsumerProtocol.ASSIGNMENT.decode(synced.member_assignment).partitions()
            self._announce(frozenset(each.partition for each in assigned))

    def _assignment(self, index: int, members: int) -> bytes:
        share = list(range_assignment(index, members, self._partitions))
        assignment = ConsumerProtocol.ASSIGNMENT(0, [(topic, share) for topic in self._topics], b"")
        return bytes(assignment.encode())

    def _accept(self, response: Any) -> bool:
        """Whether the coordinator agreed. If it did not, the next step is to join again."""
        code = response.error_code
        if code in _REFUSALS:
            raise SettingsError(
                f"Kafka at {self._cluster.where} keeps this supervisor out of the group {self._group}: "
                f"{name_of(code)}. Allow it to use the group, and let nothing but supervisors join."
            )
        if code == errors.UnknownMemberIdError.errno:
            self._member_id = ""
        elif code not in _REJOIN:
            check(code)
            return True
        self._generation = None
        return False

    async def _write_marks(self, marks: Mapping[Lane, int]) -> None:
        if self._generation is not None:
            topics = self._cluster.by_topic((lane, (lane.partition, offset, "")) for lane, offset in marks.items())
            await self._ask(OffsetCommitRequest(self._group, self._generation, self._member_id, -1, topics))

    async def _read_marks(self) -> dict[Lane, int]:
        lanes = lanes_of(self._partitions, self._supervised)
        topics = self._cluster.by_topic((lane, lane.partition) for lane in lanes)

        async def fetch() -> dict[Lane, int]:
            await self._cluster.refresh()  # The marks may come from leaders that this process has not heard of yet.
            with closing(await self._connect()) as channel:  # The member's own may be waiting for others to join.
                response = await channel.ask(OffsetFetchRequest(self._group, topics))
            check(response.error_code)
            marks = {}
            for lane, (offset, _, code) in self._cluster.by_lane(response):
                check(code)
                if offset >= 0:
                    marks[lane] = offset
            return marks

        return await self._cluster.retry_briefly(fetch)

    async def _ask(self, request: Any) -> Any:
        self._channel = self._channel or await self._connect()
        if self._channel.address not in self._cluster.brokers:
            # It may go on answering heartbeats, while the other members form the group again elsewhere.
            raise RetriableError(f"its coordinator {self._channel.address} has left the cluster")
        return await self._channel.ask(request)

    async def _connect(self) -> Channel:
        found = await self._cluster.ask_any(FindCoordinatorRequest(self._group, 0))
        if found.error_code:
            self._accept(found)
        timeout_seconds = max(self._sessions[0], _SESSION_SECONDS[0]) + REQUEST_SECONDS
        return self._cluster.channel(BrokerAddress(found.host, found.port), self._client_id, timeout_seconds)

    def _disconnect(self) -> None:
        if self._channel:
            self._channel.close()
            self._channel = None
