"""The limit of the sockets: lockstep rounds of blocking ZeroMQ and msgpack, and nothing else."""

import multiprocessing
import time
from collections import Counter
from typing import Any

import msgpack
import networkx as nx
import zmq

_WARM_ROUNDS = 20


def _agent(
    node: int, graph: nx.Graph, size: int, rounds: int, keys: Any, ports: Any, barrier: Any
) -> None:
    context = zmq.Context()
    inbox = context.socket(zmq.ROUTER)
    if keys:
        inbox.curve_server, inbox.curve_secretkey = True, keys[1]
    ports[node] = inbox.bind_to_random_port("tcp://127.0.0.1")
    barrier.wait()
    links = [context.socket(zmq.DEALER) for _ in graph[node]]
    for link, peer in zip(links, graph[node], strict=True):
        if keys:
            link.curve_serverkey, link.curve_publickey, link.curve_secretkey = keys[0], *keys
        link.connect(f"tcp://127.0.0.1:{ports[peer]}")
    payload, heard = bytes(size), Counter()
    for number in range(_WARM_ROUNDS + rounds):
        if number == _WARM_ROUNDS:
            barrier.wait()
        frame = msgpack.packb((number, payload))
        for link in links:
            link.send(frame)
        while heard[number] < len(links):
            inbox.recv()
            heard[msgpack.unpackb(inbox.recv())[0]] += 1
        del heard[number]
    barrier.wait()
    context.destroy(0)


def round_s(graph: nx.Graph, size_bytes: int, rounds: int, *, encrypted: bool = False) -> float:
    """The time of one round on a graph whose nodes are 0, 1, 2 and so on."""
    spawn = multiprocessing.get_context("spawn")
    barrier = spawn.Barrier(len(graph) + 1, timeout=120)
    shared = (encrypted and zmq.curve_keypair(), spawn.Array("i", len(graph)), barrier)
    agents = [
        spawn.Process(target=_agent, args=(k, graph, size_bytes, rounds, *shared)) for k in graph
    ]
    for agent in agents:
        agent.start()
    barrier.wait()
    barrier.wait()
    start = time.perf_counter()
    barrier.wait()
    seconds = time.perf_counter() - start
    for agent in agents:
        agent.join()
    return seconds / rounds
