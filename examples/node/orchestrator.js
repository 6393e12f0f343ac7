// Runs a pipeline of two tasks, speaking only to Kafka. Usage: node orchestrator.js RUN_ID TEXT
import { Kafka, Partitioners, logLevel } from "kafkajs";

const { ATTEMPTLOG_KAFKA_BOOTSTRAP_SERVERS: brokers, ATTEMPTLOG_PREFIX: prefix = "attemptlog" } = process.env;
const [runId, text] = process.argv.slice(2);
const STEPS = ["greet", "cheer"];

const kafka = new Kafka({ brokers: brokers.split(","), logLevel: logLevel.ERROR });
// This partitioner is murmur2, as the writer's is.
const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner, allowAutoTopicCreation: false });
const consumer = kafka.consumer({ groupId: `${prefix}-shouting`, allowAutoTopicCreation: false, maxWaitTimeInMs: 500 });

// An event may come twice. With a fixed command_id, so may the command that it leads to.
async function submit(run_id, task_id) {
  const command = {
    type: "register",
    task: { dag_id: "shouting", run_id, task_id },
    command_id: "submit",
    run: { shout: `${task_id} ${text}` },
    queue: "node",
    retries: 1,
    retry_delay: 0,
  };
  const message = { key: `shouting/${run_id}/${task_id}/-1`, value: JSON.stringify(command) };
  await producer.send({ topic: `${prefix}.commands`, messages: [message] });
}

// kafkajs commits the offset only after this has returned.
async function react({ message }) {
  const { type, subject, data } = JSON.parse(message.value);
  if (data.task.dag_id !== "shouting") return;
  console.log(`${type} ${subject} try ${data.try_number}`);
  const next = STEPS[STEPS.indexOf(data.task.task_id) + 1];
  if (type === "attemptlog.attempt.succeeded" && next) await submit(data.task.run_id, next);
}

await Promise.all([producer.connect(), consumer.connect()]);
await consumer.subscribe({ topic: `${prefix}.events`, fromBeginning: true });
await submit(runId, STEPS[0]);
await consumer.run({ eachMessage: react });

for (const signal of ["SIGINT", "SIGTERM"]) {
  process.once(signal, () => consumer.disconnect().then(() => producer.disconnect()));
}
