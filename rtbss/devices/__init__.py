"""Live audio: `Live` on an interface, `Node` in a JACK or PipeWire graph, and `Calibrator` to measure the room."""

from rtbss.devices.calibration import Calibrator
from rtbss.devices.controls import Controls, Strip
from rtbss.devices.hosts.portaudio import Device, DeviceError, list_devices
from rtbss.devices.live import Live
from rtbss.devices.node import Node
from rtbss.devices.session import Session
from rtbss.devices.status import Status
from rtbss.devices.supervisor import Supervisor

__all__ = [
    "Calibrator",
    "Controls",
    "Device",
    "DeviceError",
    "Live",
    "Node",
    "Session",
    "Status",
    "Strip",
    "Supervisor",
    "list_devices",
]
