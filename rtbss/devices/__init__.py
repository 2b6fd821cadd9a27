"""Audio interfaces: `Live` separates their microphones, and `Calibrator` measures the room through them."""

from rtbss.devices.calibration import Calibrator
from rtbss.devices.controls import Controls, Strip
from rtbss.devices.live import Live
from rtbss.devices.portaudio import Device, DeviceError, list_devices
from rtbss.devices.status import Status
from rtbss.devices.supervisor import Supervisor

__all__ = ["Calibrator", "Controls", "Device", "DeviceError", "Live", "Status", "Strip", "Supervisor", "list_devices"]
