package aio_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/penstock-go/penstock/aio"
)

func ExampleParseConfig() {
	cfg, err := aio.ParseConfig([]byte(`{
		"train_batch_size": "auto",
		"aio": {"block_size": 1e6, "thread_count": 2, "overlap_events": false}
	}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cfg.BlockSize, cfg.Parallelism, cfg.SequentialRequests)
	// Output: 1000000 2 true
}

func asUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestParseConfigReadsWhatPeopleSave(t *testing.T) {
	const inner = `{"block_size": 2097152, "queue_depth": 8, "intra_op_parallelism": 2, "single_submit": true, "overlap_events": false}`
	const block = `{"aio": ` + inner + `}`
	want := aio.Config{BlockSize: 2 << 20, QueueDepth: 8, Parallelism: 2, SingleSubmit: true, SequentialRequests: true}
	for name, text := range map[string]string{
		"block":            block,
		"inner":            inner,
		"no outer braces":  `"aio": ` + inner + `,`,
		"whole file":       `{"bf16": {"enabled": "auto"}, "clip": -Infinity, "x": [NaN, "NaN \" //"], "sparse": {"block_size": 16}, "aio": ` + inner + `}`,
		"BOM and CRLF":     "\ufeff" + strings.ReplaceAll(block, ", ", ",\r\n"),
		"UTF-16":           asUTF16("\ufeff"+block+"\r\n", binary.LittleEndian),
		"UTF-16BE, no BOM": asUTF16(block, binary.BigEndian),
		"comments":         "// caf\xe9 \"\n" + strings.Replace(block, "false", "false, /* on purpose */", 1) + " // end",
		"fence":            "```json\n" + block + "\n```\n",
		"exponent":         strings.Replace(block, "2097152", "2.097152e6", 1),
		"size":             strings.Replace(block, "2097152", `"2M"`, 1),
		"older name":       strings.Replace(block, "intra_op_parallelism", "thread_count", 1),
		"ds_nvme_tune": "Running DeepNVMe performance tuning on ['/a', '/b']\nBest performance (GB/sec): read =  3.69, write =  3.18\n" +
			`{"aio": {"single_submit": "true", "overlap_events": "false", "num_threads": 2, "queue_depth": 8, "block_size": 2097152}}`,
		"both names agree": strings.Replace(block, "false", `false, "thread_count": 2.0`, 1),
		"use_gds":          strings.Replace(block, "false", `false, "use_gds": true`, 1),
	} {
		if got, err := aio.ParseConfig([]byte(text)); got != want || err != nil {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
	for _, text := range []string{`{}`, `{"aio": {}}`, `{"aio": null}`, `{"train_batch_size": 8}`, `{"queue_depth": "auto", "overlap_events": true}`} {
		if got, err := aio.ParseConfig([]byte(text)); got != (aio.Config{}) || err != nil {
			t.Errorf("%s: got %+v, %v, want the defaults", text, got, err)
		}
	}
}

func TestParseConfigNamesTheFault(t *testing.T) {
	for text, want := range map[string]string{
		``:                         "empty",
		`[1]`:                      "not a list",
		"{\n\"aio\": {]":           "line 2",
		`{"aio": "null"}`:          `aio is "null"`,
		`{"aio": null, "aio": {}}`: `"aio" appears twice`,
		"Best performance (GB/sec): read = 1\n{]": "line 2",
		`{"aio": {}, "aio": {}}`:                  `"aio" appears twice`,
		`{"AIO": {}}`:                             `did you mean "aio"`,
		`{"aoi": {"queue_depth": 1}}`:             `did you mean "aio"`,
		`{"zero_optimization": {"aio": {}}}`:      `inside "zero_optimization"`,
		`{"aio": {}, "queue_depth": 1}`:           "queue_depth is beside",
		`{"queue_dpeth": 1}`:                      `did you mean "queue_depth"`,
		`{"aio": {"colour": 1}}`:                  `unknown key "colour"`,
		`{"block_size": 100}`:                     "block_size is 100: outside the limits of 512",
		`{"block_size": 1e30}`:                    "block_size is 1e30",
		`{"block_size": "1,000"}`:                 `block_size is "1,000"`,
		`{"queue_depth": 0}`:                      "queue_depth is 0",
		`{"queue_depth": 1.5}`:                    "queue_depth is 1.5",
		`{"queue_depth": NaN}`:                    `queue_depth is "NaN"`,
		`{"use_gds": 1, "thread_count": -1}`:      "use_gds is 1: want true or false\nthread_count is -1",
		`{"queue_depth": 1, "queue_depth": 2}`:    "queue_depth appears twice",

		`{"thread_count": 1, "intra_op_parallelism": 2}`:   "thread_count is 1 and intra_op_parallelism is 2",
		`{"queue_depth": 4096, "intra_op_parallelism": 2}`: "queue_depth 4096 times intra_op_parallelism 2",
	} {
		got, err := aio.ParseConfig([]byte(text))
		if got != (aio.Config{}) || !errors.Is(err, fs.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %+v, %v, want an error with %q", text, got, err, want)
		}
	}
}
