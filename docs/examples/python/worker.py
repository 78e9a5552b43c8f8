"""A worker on the named durable "workers". Usage: python worker.py [HOST [PORT]]"""

import sys

import paho.mqtt.client as mqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties


def on_connect(client, userdata, flags, reason, properties):
    if reason.is_failure:
        print("refused:", reason, file=sys.stderr)
        return
    # Here, so that it is repeated after each reconnect.
    client.subscribe("$durable/workers/jobs/#", qos=1)


def on_subscribe(client, userdata, packet_id, reasons, properties):
    if reasons[0].is_failure:
        sys.exit(f"cannot subscribe: {reasons[0]} {properties}")
    print("waiting", flush=True)


def on_message(client, userdata, message):
    # Do the work here. Paho acknowledges when this returns; an exception ends
    # the process, and the job goes to another worker.
    print(message.topic, message.payload.decode(errors="replace"), flush=True)


host = sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1"
port = int(sys.argv[2]) if len(sys.argv) > 2 else 1883

client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
client.on_connect, client.on_subscribe, client.on_message = on_connect, on_subscribe, on_message
options = Properties(PacketTypes.CONNECT)
options.ReceiveMaximum = 1  # One job at a time, which leaves the rest to other workers.
client.connect_async(host, port, properties=options)
client.loop_forever(retry_first_connection=True)
