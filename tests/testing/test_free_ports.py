"""A port that was chosen for a server is still free when the server has started."""

import socket
import sys

import pytest

from kubewright.testing.workspace import free_ports


def any_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.mark.skipif(sys.platform != "linux", reason="the reservation relies on Linux")
def test_a_chosen_port_is_not_given_to_another_server():
    chosen = set(free_ports(100))
    assert len(chosen) == 100
    given_to_others = {any_free_port() for _ in range(2000)}
    assert chosen & given_to_others == set()


def test_a_chosen_port_refuses_connections_until_its_server_listens():
    [port] = free_ports(1)
    address = "127.0.0.1", port
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(address)
    with socket.create_server(address), socket.create_connection(address) as connection:
        assert connection.getpeername() == address
