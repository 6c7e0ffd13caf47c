"""moto_server, made to execute state machines and to bear concurrent use. Takes moto_server's arguments."""

import collections
import copy
import functools
import logging
import os
import sys
import threading

from moto.core.config import default_user_config
from moto.dynamodb.models.table import Table
from moto.dynamodb.responses import DynamoHandler
from moto.iam.access_control import PermissionResult
from moto.s3.models import FakeBucket
from moto.server import main
from moto.stepfunctions.models import StateMachine
from moto.stepfunctions.parser.asl.component.state.exec.state_task import lambda_eval_utils

default_user_config["stepfunctions"]["execute_state_machine"] = True

# StartExecution deep-copies the machine, and through it the locks of every earlier execution, which fails.
StateMachine.__deepcopy__ = lambda self, memo: copy.copy(self)

# Each Task builds a new client, which is slow, and not safe from two threads at once.
clients = threading.Lock()
cached_client = functools.cache(lambda region, build=lambda_eval_utils.boto_client_for: build(region, "lambda"))


def lambda_client(region, service, state_credentials=None):
    with clients:
        return cached_client(region)


lambda_eval_utils.boto_client_for = lambda_client

# The server is threaded and transactions take no lock, so two that race could both win.
table = threading.Lock()
call_action = DynamoHandler.call_action


def call_alone(self):
    with table:
        return call_action(self)


DynamoHandler.call_action = call_alone


# A transaction backs up the whole table first. Puts and deletes never change an item in place, so items can be shared.
def back_up(self, memo):
    backup = copy.copy(self)
    backup.items = collections.defaultdict(dict, {key: dict(items) for key, items in self.items.items()})
    return backup


Table.__deepcopy__ = back_up

# A query sorts the whole table before it filters, and then sorts what it found.
Table.all_items = lambda self: [item for items in self.items.values() for item in items.values()]

# SST's own buckets deny plain HTTP, which moto takes to deny every request.
FakeBucket.get_permission = lambda *_: PermissionResult.NEUTRAL


def end_with_parent():
    sys.stdin.read()
    os._exit(0)


threading.Thread(target=end_with_parent, daemon=True).start()
logging.getLogger("werkzeug").addFilter(lambda record: "HTTP/1.1" not in record.getMessage())
main()
