import java.time.Duration;
import java.util.Map;
import jitney.v1.Envelope.AgentMessage;
import jitney.v1.Envelope.ControlSignal;
import jitney.v1.Envelope.ControlSignal.SignalType;
import jitney.v1.Envelope.TaskRequest;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** A producer that compiles the schema, and writes binary protobuf. */
public class Producer {
  static final String BROKERS = System.getenv("BROKERS");
  static final String NAMESPACE = System.getenv().getOrDefault("NAMESPACE", "jitney");

  public static void main(String[] args) throws Exception {
    var message = AgentMessage.newBuilder().setTaskId(args.length > 1 ? args[1] : "").setSenderId("java");
    var signal = ControlSignal.newBuilder();
    switch (args.length > 1 ? args[0] : "") {
      case "submit" -> {
        var request = TaskRequest.newBuilder().setTaskDescription(args[2]);
        for (int index = 3; index < args.length; index++) {
          String[] pair = args[index].split("=", 2);
          request.putParameters(pair[0], pair[1]);
        }
        send("tasks", message.setTaskRequest(request));
      }
      case "cancel" -> send("control", message.setControl(signal.setType(SignalType.CANCEL)));
      case "priority" -> {
        signal.setType(SignalType.PRIORITY_CHANGE).setNewPriority(Integer.parseInt(args[2]));
        send("control", message.setControl(signal));
      }
      case "result" -> printResult(args[1]);
      default -> fail("usage: submit ID TEXT [KEY=VALUE]... | cancel ID | priority ID N | result ID");
    }
  }

  static void send(String topic, AgentMessage.Builder message) throws Exception {
    Map<String, Object> config = Map.of("bootstrap.servers", BROKERS, "compression.type", "zstd");
    try (var producer = new KafkaProducer<>(config, new StringSerializer(), new ByteArraySerializer())) {
      byte[] value = message.build().toByteArray();
      producer.send(new ProducerRecord<>(NAMESPACE + "." + topic, message.getTaskId(), value)).get();
    }
  }

  /** A service would read every result in a consumer group. This waits for one. */
  static void printResult(String id) throws Exception {
    Map<String, Object> config = Map.of("bootstrap.servers", BROKERS, "auto.offset.reset", "earliest");
    try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new ByteArrayDeserializer())) {
      var partitions = consumer.partitionsFor(NAMESPACE + ".results");
      consumer.assign(partitions.stream().map(it -> new TopicPartition(it.topic(), it.partition())).toList());
      while (true) {
        for (var record : consumer.poll(Duration.ofSeconds(1))) {
          if (id.equals(record.key())) {
            var result = AgentMessage.parseFrom(record.value()).getTaskResult();
            if (!result.getSuccess()) fail(result.getErrorMessage());
            result.getResultData().writeTo(System.out);
            System.out.println();
            return;
          }
        }
      }
    }
  }

  static void fail(String reason) {
    System.err.println(reason);
    System.exit(1);
  }
}
