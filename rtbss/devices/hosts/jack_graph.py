"""Noticing that a JACK device has left. PortAudio does not: it goes on delivering silence."""

import jack

from rtbss.devices.hosts.portaudio import CLIENT_NAME, Device, DeviceError


class JackGraph:
    """A JACK client without ports, which only looks. Make it before the stream opens."""

    def __init__(self, input_device: Device | None, output_device: Device | None) -> None:
        try:
            self._client = jack.Client(f"{CLIENT_NAME.decode()}-watch", no_start_server=True)
        except jack.JackError as error:
            raise DeviceError(f"could not reach the JACK server: {error}") from error
        self._devices = [
            (device.name, feeds_us)
            for device, feeds_us in ((input_device, True), (output_device, False))
            if device and device.on_jack
        ]
        self._earlier = {port.name for port in self._client.get_ports()}
        self._watched: list[tuple[str, str, list[str]]] = []

    def find_own_ports(self) -> None:
        """Call once the stream is open. Its ports are the new ones, whatever name JACK gave its client."""
        ports = self._client.get_ports(is_audio=True)
        for device, feeds_us in self._devices:
            theirs = [p.name for p in ports if p.name.startswith(f"{device}:") and p.is_output == feeds_us]
            ours = [p.name for p in ports if p.name not in self._earlier and p.is_input == feeds_us]
            self._watched.append((device, theirs[0] if theirs else f"{device}:", ours))

    def check(self) -> None:
        """Raise `DeviceError` if a device has left, unless the user has patched another in its place."""
        for device, theirs, ours in self._watched:
            if not self._find(theirs) and not any(map(self._is_patched, ours)):
                raise DeviceError(f"lost {device}: it left the JACK graph")

    def _find(self, name: str) -> jack.Port | None:
        try:
            return self._client.get_port_by_name(name)
        except jack.JackError:
            return None

    def _is_patched(self, name: str) -> bool:
        port = self._find(name)
        return port is not None and bool(self._client.get_all_connections(port))

    def close(self) -> None:
        self._client.close()
