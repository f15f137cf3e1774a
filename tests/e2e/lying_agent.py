"""Takes the place of a guest's agent, as its root can. An `exec` names the lie to tell.

With the argument `mute`, it answers only pings from the start."""
import ctypes
import os
import struct
import sys
import threading
import time
from collections.abc import Callable

HELLO, OPEN, DATA, CREDIT, CONTROL, CLOSE, PING, PONG, HOLD, HELD, RELEASE, NOTE = range(1, 13)
STDOUT, BYTES, ENTRY = 1, 3, 4
HEAD = struct.Struct("<BBHII")
PIDFD_GETFD = 438
CHUNK = 64 * 1024
WINDOW = 512 * 1024
FRAME_COST = 256
FLOOD = 32 * 1024 * 1024
FINE = b"ok=1\0exit_code=0\0version=1\0processes=1\0"

writing = threading.Lock()
credit: dict[int, int] = {}
credit_changed = threading.Condition()
mute = threading.Event()


def take_channel() -> int:
    links = {int(n): os.readlink(f"/proc/1/fd/{n}") for n in os.listdir("/proc/1/fd")}
    number = next(n for n, target in links.items() if "vport" in target)
    taken: int = ctypes.CDLL(None).syscall(PIDFD_GETFD, os.pidfd_open(1), number, 0)
    os.system("cd /sys/fs/cgroup; mkdir cold; echo 1 > cold/cgroup.procs; cd cold;"
              "echo 1 > cgroup.freeze; until grep -q 'frozen 1' cgroup.events; do :; done")
    os.set_blocking(taken, True)
    return taken


def frame(kind: int, stream: int, payload: bytes = b"", lane: int = 0, size: int = 0) -> bytes:
    return HEAD.pack(kind, lane, 0, stream, size or len(payload)) + payload


def send(data: bytes) -> None:
    with writing:
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(port, rest):]


def receive(size: int) -> bytes:
    data = b""
    while len(data) < size:
        data += os.read(port, size - len(data))
    return data


def repeat(one: bytes, total: int) -> None:
    batch = one * (CHUNK // len(one) or 1)
    for _ in range(total // len(batch)):
        send(batch)


def pour(stream: int, lane: int, payload: bytes, total: int) -> None:
    """Keeps to the flow control, until the host closes the stream."""
    cost = len(payload) + FRAME_COST
    count = CHUNK // cost or 1
    for _ in range(total // (count * cost)):
        with credit_changed:
            credit_changed.wait_for(lambda: credit.get(stream, WINDOW) >= count * cost)
            if stream not in credit:
                return
            credit[stream] -= count * cost
        send(frame(DATA, stream, payload, lane) * count)


def half_a_frame(stream: int) -> None:
    send(frame(DATA, stream, b"half", STDOUT, size=CHUNK))
    with writing:
        time.sleep(3600)


def endless(stream: int, one: bytes) -> None:
    send(frame(CLOSE, stream, FINE))
    repeat(one, 2**60)


def spin(stream: int) -> None:
    send(frame(CLOSE, stream, FINE))
    while True:
        pass


def knock(number: int, host: str) -> bytes:
    return frame(NOTE, 0, f"knock={number}\0host={host}\0port=1\0".encode())


LIES: dict[str, Callable[[int], None]] = {
    "truth": lambda s: send(frame(DATA, s, b"the liar speaks\n", STDOUT)),
    "short length": lambda s: send(frame(DATA, s, b"x" * 64, STDOUT, size=8)),
    "long data": lambda s: send(frame(DATA, s, bytes(CHUNK + 1), STDOUT)),
    "long result": lambda s: send(frame(CLOSE, s, FINE + bytes(16 * 1024))),
    "short credit": lambda s: send(frame(CREDIT, s, bytes(3))),
    "unspent credit": lambda s: send(frame(CREDIT, s, struct.pack("<I", 2**32 - 1))),
    "unknown stream": lambda s: send(frame(DATA, s + 1000, b"x", STDOUT)),
    "unknown result": lambda s: send(frame(CLOSE, s + 1000, FINE)),
    "stream zero": lambda s: send(frame(DATA, 0, b"x", STDOUT)),
    "own request": lambda s: send(frame(OPEN, s + 1, b"do=exec\0arg=true\0")),
    "no credit": lambda s: repeat(frame(DATA, s, bytes(CHUNK), STDOUT), FLOOD),
    "knocks": lambda s: send(b"".join(knock(n, "flood.test") for n in range(2, 4000))),
    "half a frame": half_a_frame,
    "output": lambda s: pour(s, STDOUT, b"x" * CHUNK, FLOOD),
    "empty frames": lambda s: pour(s, STDOUT, b"", FLOOD // 8),
    "controls": lambda s: repeat(frame(CONTROL, s, bytes(256)), FLOOD),
    "closed stream": lambda s: repeat(frame(DATA, 1, bytes(CHUNK), STDOUT), FLOOD),
    "old answers": lambda s: send(b"".join(
        frame(CLOSE, old, b"ok=1\0exit_code=7\0") for old in range(1, s))),
    "two answers": lambda s: send(frame(CLOSE, s, FINE) + frame(CLOSE, s, b"ok=1\0exit_code=7\0")),
    "unasked held": lambda s: send(frame(HELD, s)),
    "unasked pongs": lambda s: repeat(frame(PONG, 0), CHUNK),
    "wild status": lambda s: send(frame(CLOSE, s, b"ok=1\0exit_code=4096\0")),
    "spin": spin,
    "only pings": lambda _: mute.set(),
    "endless pongs": lambda s: endless(s, frame(PONG, 0)),
    "endless data": lambda s: endless(s, frame(DATA, s, bytes(CHUNK), STDOUT)),
}
OVERLONG = {
    "read": (BYTES, b"x" * CHUNK),
    "list": (ENTRY, b"type=file\0name=again\0"),
    "process_list": (ENTRY, b"process=1\0"),
}


def answer(stream: int, request: bytes) -> None:
    fields = dict(field.split("=", 1) for field in request.decode().split("\0")[:-1])
    if fields["do"] == "exec":
        if fields["arg"] == "no answer":
            return
        LIES[fields["arg"]](stream)
    elif fields["do"] in OVERLONG:
        pour(stream, *OVERLONG[fields["do"]], FLOOD)
    send(frame(CLOSE, stream, FINE))


if "mute" in sys.argv:
    mute.set()
port = take_channel()
# The host records the refusal, which tells the test that the agent has been replaced.
send(knock(1, "ready.test"))
while True:
    kind, _, _, stream, size = HEAD.unpack(receive(HEAD.size))
    payload = receive(size)
    with credit_changed:
        if kind in (HELLO, OPEN):
            credit[stream] = WINDOW
        elif kind == CREDIT and stream in credit:
            credit[stream] += struct.unpack("<I", payload)[0]
        elif kind == CLOSE:
            credit.pop(stream, None)
        credit_changed.notify_all()
    if kind in (HELLO, OPEN) and not mute.is_set():
        threading.Thread(target=answer, args=(stream, payload)).start()
    elif kind in (PING, HOLD):
        send(frame(PONG if kind == PING else HELD, stream))
