"""Everything that schedulers, nodes and clients say to each other."""

# ruff: noqa: F403
from madlinq.net.messages.blocks import *
from madlinq.net.messages.clients import *
from madlinq.net.messages.common import *
from madlinq.net.messages.nodes import *
from madlinq.net.messages.publishing import *
from madlinq.net.messages.supervisors import *
