// A worker on the named durable "workers". Usage: node worker.mjs [URL]
import mqtt from "mqtt";

// Do the work here. An exception ends the process, and the job goes to another worker.
async function work(topic, payload) {
  console.log(topic, payload.toString());
}

const client = mqtt.connect(process.argv[2] ?? "mqtt://127.0.0.1:1883", {
  protocolVersion: 5,
  properties: { receiveMaximum: 1 }, // One job at a time, which leaves the rest to other workers.
  reconnectOnConnackError: true,
  resubscribe: false, // The connect handler does it, and sees a refusal.
});

client.on("error", (error) => console.error(error.message));
client.on("connect", () => {
  client.subscribe("$durable/workers/jobs/#", { qos: 1 }, (error, granted, suback) => {
    if (!error) console.log("waiting");
    else if (suback) throw error; // Without a SUBACK the connection broke, and the next one tries again.
  });
});

// Unlike the message event, this holds the acknowledgement back until done is called.
client.handleMessage = async ({ topic, payload }, done) => {
  const connection = client.stream;
  await work(topic, payload);
  // On a later connection, the same packet ID would acknowledge another job.
  done(client.connected && client.stream === connection ? undefined : new Error("connection lost"));
};
