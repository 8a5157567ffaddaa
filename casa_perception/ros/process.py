"""Starting and stopping a node's process."""

import gc
import logging
import signal
import sys
import time
from collections.abc import Callable
from typing import Any

import rclpy
from rclpy.duration import Duration
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.publisher import Publisher, PublisherEventCallbacks
from rclpy.signals import SignalHandlerOptions
from rclpy.subscription import Subscription, SubscriptionEventCallbacks

from casa_perception.errors import NEEDS_OPERATOR, CasaError
from casa_perception.inference.allocator import release_freed_memory, reuse_large_buffers
from casa_perception.ros.dds_profile import choose_dds_profile
from casa_perception.ros.shared_memory import remove_dead_segments

# Fast DDS asks for acknowledgements only every 3 s, so the wait mostly runs to this limit.
_LAST_WORDS_S = 0.3


class ClosingNode(Node):
    """A node that gets a last word while its publishers still work."""

    finished = False

    # rclpy polls a default QoS-event handler for every endpoint on each wake-up. That is a third
    # of the executor's time, and our QoS matches any publisher's.
    def create_publisher(self, *arguments: Any, **options: Any) -> Publisher:
        quiet = PublisherEventCallbacks(use_default_callbacks=False)
        return super().create_publisher(*arguments, **options, event_callbacks=quiet)

    def create_subscription(self, *arguments: Any, **options: Any) -> Subscription:
        quiet = SubscriptionEventCallbacks(use_default_callbacks=False)
        return super().create_subscription(*arguments, **options, event_callbacks=quiet)

    def now_s(self) -> float:
        return float(self.get_clock().now().nanoseconds * 1e-9)

    def close(self) -> None: ...

    def deliver_last_words(self) -> None:
        """A busy subscriber loses what it has not received when the publisher goes."""
        until_s = time.monotonic() + _LAST_WORDS_S
        for publisher in self.publishers:
            publisher.wait_for_all_acked(Duration(seconds=max(until_s - time.monotonic(), 0)))


def prepare_for_large_frames(sends_frames: bool = True) -> None:
    """Call before `rclpy.init`."""
    choose_dds_profile(sends_frames)
    reuse_large_buffers()


def run(make_node: Callable[[], ClosingNode], sends_frames: bool = False) -> None:
    """Spin until SIGINT, SIGTERM or SIGHUP, or until the node says that it has finished."""
    logging.basicConfig(format="%(message)s")
    prepare_for_large_frames(sends_frames)
    remove_dead_segments()
    # rclpy's own handlers would end the context before the valves can be told to close.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = make_node()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: setattr(node, "finished", True))
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        release_freed_memory()
        gc.freeze()  # Otherwise a full collection walks every imported module in mid-flight.
        try:
            while not node.finished:
                executor.spin_once(timeout_sec=0.1)
        finally:
            node.close()
            node.deliver_last_words()
            node.destroy_node()
    except CasaError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(NEEDS_OPERATOR)
    except KeyboardInterrupt:
        pass
    finally:
        rclpy.try_shutdown()
