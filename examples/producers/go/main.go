// A producer with no generated code: it writes proto3 JSON, and picks the fields of a result out of its bytes.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"
	"google.golang.org/protobuf/encoding/protowire"
)

type object = map[string]any

var brokers = strings.Split(os.Getenv("BROKERS"), ",")

func main() {
	switch args := os.Args[1:]; {
	case len(args) >= 3 && args[0] == "submit":
		parameters := object{}
		for _, pair := range args[3:] {
			key, value, _ := strings.Cut(pair, "=")
			parameters[key] = value
		}
		send("tasks", args[1], object{"task_request": object{"task_description": args[2], "parameters": parameters}})
	case len(args) == 2 && args[0] == "cancel":
		send("control", args[1], object{"control": object{"type": "CANCEL"}})
	case len(args) == 3 && args[0] == "priority":
		send("control", args[1], object{"control": object{"type": "PRIORITY_CHANGE", "new_priority": json.Number(args[2])}})
	case len(args) == 2 && args[0] == "result":
		printResult(args[1])
	default:
		log.Fatal("usage: submit ID TEXT [KEY=VALUE]... | cancel ID | priority ID N | result ID")
	}
}

func send(name, id string, message object) {
	message["task_id"], message["sender_id"] = id, "go"
	value, err := json.Marshal(message)
	check(err)
	writer := kafka.Writer{
		Addr:         kafka.TCP(brokers...),
		Topic:        topic(name),
		Balancer:     &kafka.Hash{}, // FNV-1a, where Jitney uses murmur2. A supervisor moves the record.
		RequiredAcks: kafka.RequireAll,
		Compression:  kafka.Snappy,
		BatchTimeout: time.Millisecond,
	}
	defer writer.Close()
	check(writer.WriteMessages(context.Background(), kafka.Message{Key: []byte(id), Value: value}))
}

// A service would read every result in a consumer group. This waits for one, on the partition that will hold it.
func printResult(id string) {
	ctx := context.Background()
	partitions, err := kafka.LookupPartitions(ctx, "tcp", brokers[0], topic("results"))
	check(err)
	numbers := make([]int, len(partitions))
	for number := range numbers {
		numbers[number] = number
	}
	home := kafka.Murmur2Balancer{}.Balance(kafka.Message{Key: []byte(id)}, numbers...)
	reader := kafka.NewReader(kafka.ReaderConfig{Brokers: brokers, Topic: topic("results"), Partition: home})
	for {
		record, err := reader.ReadMessage(ctx)
		check(err)
		if message := fields(record.Value); string(message[1]) == id { // task_id
			result := fields(message[5]) // task_result
			if result[1] == nil {        // success, which is left out when it is false
				log.Fatal(string(result[3])) // error_message
			}
			fmt.Println(string(result[2])) // result_data
			return
		}
	}
}

func fields(data []byte) map[protowire.Number][]byte {
	found := map[protowire.Number][]byte{}
	for len(data) > 0 {
		number, kind, size := protowire.ConsumeField(data)
		check(protowire.ParseError(size))
		found[number] = data[protowire.SizeTag(number):size]
		if kind == protowire.BytesType {
			found[number], _ = protowire.ConsumeBytes(found[number])
		}
		data = data[size:]
	}
	return found
}

func topic(name string) string {
	if namespace := os.Getenv("NAMESPACE"); namespace != "" {
		return namespace + "." + name
	}
	return "jitney." + name
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
