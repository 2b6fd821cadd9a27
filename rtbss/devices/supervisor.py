"""All that lasts from one connection to the next: the controls, the profile, OSC and the virtual microphone."""

import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from rtbss.devices.call.virtual_microphone import VirtualMicrophone
from rtbss.devices.controls import Which
from rtbss.devices.hosts import portaudio
from rtbss.devices.hosts.portaudio import DeviceError
from rtbss.devices.keeping.profile_keeper import ProfileKeeper
from rtbss.devices.live import Live
from rtbss.devices.remote.osc import OscRemote
from rtbss.devices.remote.osc_link import Address
from rtbss.devices.session import Session
from rtbss.devices.status import Status
from rtbss.errors import InputError
from rtbss.profile import Profile
from rtbss.storage.reading import PathLike

RETRY_SECONDS = 2.0  # between looks for a device; each makes PortAudio open every sound card
POLL_SECONDS = 0.05
DEVICE_KEYWORDS = "device", "input_device", "output_device"


class Supervisor:
    """Runs `Live` or `Node` as the commands do. Nothing is opened before `serve`.

    Args:
        start: The class of the run.
        reconnect: Wait for a device that is missing or lost, and then start anew, in a new take. This restarts
            PortAudio, which ends any other stream of this process.
        profile: A profile, or its file. The file may be missing if it is also `save_profile`.
        save_profile: Where to save the profile, every minute and at the end.
        strips: What to start with, as fields of `Strip`, by index or ``"background"``.
            A stem without a name takes the profile's.
        muted, bypass: Those switches at the start. By default, the run decides whether it is muted.
        virtual_mic: Make a virtual microphone, which carries the stem of this index or name, or ``"voices"``.
        virtual_mic_name: As other programs show it. By default ``"rtbss microphone"``, or after the node.
        osc: Where to listen for OSC: a port on this computer, or ``"HOST:PORT"``.
        osc_send: Where to send meters and state: one such address, or several.
        options: For `start`.

    Attributes:
        run: The present run, or else the last, or None before the first.
        connected: Whether that run is going.
        starting: Whether one is being made, which takes seconds if kernels must be compiled.
        ended: The last status of a run that came to its end, and was not lost.
        notices: What has happened around the runs.
        remote, microphone: The `OscRemote` and the `VirtualMicrophone`, if there are any.
    """

    def __init__(
        self,
        start: Callable[..., Session] = Live,
        *,
        reconnect: bool = False,
        profile: Profile | PathLike | None = None,
        save_profile: PathLike | None = None,
        strips: Mapping[Which, Mapping[str, Any]] | None = None,
        muted: bool | None = None,
        bypass: bool = False,
        virtual_mic: int | str | None = None,
        virtual_mic_name: str | None = None,
        osc: Address | None = None,
        osc_send: Address | Sequence[Address] = (),
        **options: Any,
    ) -> None:
        if reconnect:
            _check_reconnectable(options)
        if virtual_mic is None and virtual_mic_name is not None:
            raise InputError("a virtual microphone is named, but not what it carries: add --virtual-mic voices")
        if save_profile is not None and options.get("filters") is not None:
            raise InputError("--filters already describe the room, so there is no profile to save")
        self._start, self._reconnect, self._options = start, reconnect, options
        self._strips, self._muted, self._bypass = strips or {}, muted, bypass
        self._voice = virtual_mic
        # PipeWire shows it to JACK clients under this name, so that must not be the node's own.
        usual_name = f"{options.get('name', 'rtbss')} microphone"
        self._microphone_name = usual_name if virtual_mic_name is None else virtual_mic_name
        self._listen, self._send = osc, [osc_send] if isinstance(osc_send, int | str) else osc_send
        self._save_to = None if save_profile is None else Path(save_profile)
        self.run: Session | None = None
        self.ended: Status | None = None
        self.remote: OscRemote | None = None
        self.microphone: VirtualMicrophone | None = None
        self.notices: list[str] = []
        self.connected = self.starting = self._stopping = False
        self._fault: DeviceError | None = None
        self._ends_at = math.inf
        options["profile"] = self._read(Path(profile)) if isinstance(profile, str | os.PathLike) else profile
        if virtual_mic is not None and start is Live:  # the system's speakers would come back into the call
            options["default_output"] = False

    def serve(
        self, attend: Callable[[Session], object] | None = None, waiting: Callable[[DeviceError], object] | None = None
    ) -> None:
        """Run until `stop`, the duration's end or a fault, which is raised.

        `attend` is called with each run once it is going, and may return at any time. `waiting` is called with
        the cause whenever a wait for the device begins, or its cause changes.
        """
        with ExitStack() as stack:
            if self._listen is not None or self._send:
                self.remote = stack.enter_context(OscRemote(self, self._listen, self._send))
            if self._reconnect and self._start is Live:
                portaudio.load()  # a missing library is not worth waiting for
            if self._save_to:
                stack.enter_context(ProfileKeeper(self._save_to, self._learned, self.note))
            told = None
            while not self._stopping:
                try:
                    if self._voice is not None and not self.microphone:
                        self.microphone = VirtualMicrophone(self._microphone_name, self.note, self._fail)
                        stack.enter_context(self.microphone)
                    run = self._connect()
                    told = None
                    return self._follow(run, attend)
                except DeviceError as error:
                    if not self._reconnect:
                        raise
                    if waiting and told != str(error):
                        waiting(error)
                    told = str(error)
                    self._pause(error)

    def stop(self) -> None:
        """Ask it to end, without waiting. Any thread or a signal handler may call it."""
        self._stopping = True
        if self.connected and self.run:
            self.run.stop()

    def note(self, text: str) -> None:
        """Add to the `notices`."""
        self.notices.append(text)

    def _read(self, path: Path) -> Profile | None:
        updating = self._save_to and self._save_to.resolve() == path.resolve() and not self._options.get("frozen")
        if updating and not path.exists():
            self.note(f"There is no {path} yet, so the room is learned from the start.")
            return None
        profile = Profile.load(path)
        return None if updating and not profile.sources else profile  # a blank one need not fit the microphones

    def _learned(self) -> Profile | None:
        return self.run.separator.profile() if self.run else None

    def _connect(self) -> Session:
        options = dict(self._options)
        if last := self.run:
            options["frozen"] = last.separator.frozen
            if options.get("filters") is None:
                options["profile"] = self._learned()
            if isinstance(last, Live):  # the profile is of these, even if one is silent now
                options["channels"] = last.channels
        if math.isfinite(self._ends_at):
            options["duration"] = max(self._ends_at - time.monotonic(), POLL_SECONDS)
        self._fault, self.starting = None, True
        try:
            return self._start(prepare=self._prepare, **options)
        finally:
            self.starting = False

    def _prepare(self, run: Session) -> None:
        controls = run.controls
        if self.run:
            others = (run.input_name, run.output_name) != (self.run.input_name, self.run.output_name)
            may_howl = controls.muted and others and run.output_name is not None
            controls.take_over(self.run.controls)
            controls.muted |= may_howl  # the system's default was headphones, perhaps, and is now speakers
        else:
            for stem, settings in self._strips.items():
                if isinstance(stem, int) and stem >= run.separator.stem_count:
                    raise InputError(f"stem {stem + 1} is set up, but there are {run.separator.stem_count} stems")
                controls.change(stem, **settings)
            profile = self._options["profile"]
            for stem, name in (profile.names if profile and not run.debleed else {}).items():
                if stem not in controls.names:
                    with suppress(InputError):  # the name is set up for another stem
                        controls.rename(stem, name)
            if self._voice is not None:
                controls.virtual_mic = controls.find_voice(self._voice) if isinstance(self._voice, str) else self._voice
                controls.muted &= run.output_name is not None  # without one, nothing can howl
            controls.muted, controls.bypass = controls.muted if self._muted is None else self._muted, self._bypass
        if self.microphone:
            self.microphone.attach(run)
        self.run = run

    def _follow(self, run: Session, attend: Callable[[Session], object] | None) -> None:
        with run:
            if math.isinf(self._ends_at) and (duration := self._options.get("duration")):
                self._ends_at = time.monotonic() + duration
            self.connected = True
            try:
                if self._stopping:
                    run.stop()
                if attend:
                    attend(run)
                run.wait()
            finally:
                self.connected = False
        if self._fault:
            raise self._fault
        self.ended = run.status()

    def _fail(self, error: DeviceError) -> None:
        if self.connected and self.run:
            self._fault = error
            self.run.stop()

    def _pause(self, cause: DeviceError) -> None:
        portaudio.unload()
        until = time.monotonic() + RETRY_SECONDS
        while not self._stopping and (now := time.monotonic()) < until:  # an event's lock would not suit a signal
            if now >= self._ends_at:
                raise cause
            time.sleep(POLL_SECONDS)


def _check_reconnectable(options: Mapping[str, Any]) -> None:
    if options.get("file") is not None:
        raise InputError("--reconnect is for microphones, and would play --file from its start again")
    for name in DEVICE_KEYWORDS:
        if str(options.get(name)).strip().isdecimal():
            raise InputError("a device's number changes as devices come and go, so with --reconnect give its name")
