"""moto_server, made to execute state machines and to bear concurrent use. Takes moto_server's arguments."""

import collections
import copy
import functools
import gc
import inspect
import logging
import os
import sys
import threading

from moto.core.config import default_user_config
from moto.dynamodb.models import DynamoDBBackend
from moto.dynamodb.models.dynamo_type import DynamoType
from moto.dynamodb.models.table import Table
from moto.dynamodb.responses import DynamoHandler
from moto.iam.access_control import PermissionResult
from moto.s3.models import FakeBucket
from moto.server import main
from moto.stepfunctions.models import StateMachine
from moto.stepfunctions.parser.asl.component.state.exec.state_task import lambda_eval_utils
from moto.stepfunctions.parser.asl.utils import json_path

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


# A transaction backs up the whole table first. Only the partitions that it names can change, and never an item in place.
transact = DynamoDBBackend.transact_write_items
changing = []


def transact_on_partitions(self, writes):
    operations = [operation for write in writes for operation in write.values()]
    changing[:] = [operation.get("Item") or operation.get("Key") or {} for operation in operations]
    return transact(self, writes)


def back_up(self, memo):
    backup = copy.copy(self)
    backup.items = self.items.copy()
    for key in [DynamoType(item[self.hash_key_attr]) for item in changing if self.hash_key_attr in item]:
        backup.items[key] = dict(self.items.get(key, {}))
    return backup


DynamoDBBackend.transact_write_items = transact_on_partitions
Table.__deepcopy__ = back_up

# A query goes through the whole table. It is given only the items that have had its partition key, and still tests each.
put_item, query = Table.put_item, Table.query
indexed = collections.defaultdict(set)


def put_and_index(self, *args, **more):
    item = put_item(self, *args, **more)
    for index in self.global_indexes:
        if key := item.attrs.get(index.schema[0]["AttributeName"]):
            indexed[self.name, index.name, key].add((item.hash_key, item.range_key))
    return item


def query_partition(self, key, *args, **more):
    index = inspect.signature(query).bind(self, key, *args, **more).arguments.get("index_name")
    if index:
        found = [self.items.get(partition, {}).get(sort) for partition, sort in indexed[self.name, index, key]]
    else:
        found = list(self.items.get(key, {}).values())
    view = copy.copy(self)
    view.all_items = lambda: found
    return query(view, key, *args, **more)


Table.put_item, Table.query = put_and_index, query_partition

# Each JSONPath of each state builds a new parser.
json_path.parse = functools.cache(json_path.parse)

# Executions are kept for good, and the collector would go through them all again and again.
gc.set_threshold(50_000, 20, 100)

# SST's own buckets deny plain HTTP, which moto takes to deny every request.
FakeBucket.get_permission = lambda *_: PermissionResult.NEUTRAL


def end_with_parent():
    sys.stdin.read()
    os._exit(0)


threading.Thread(target=end_with_parent, daemon=True).start()
logging.getLogger("werkzeug").addFilter(lambda record: "HTTP/1.1" not in record.getMessage())
main()
