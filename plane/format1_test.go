package plane

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"filippo.io/age"
	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/planetest"
)

var format1Buckets = strings.Fields(`agents approvals authority checkpoints conversations current_conversations drops
	email email_answered email_seen email_seen_order email_threads feed folders host_key_cards image_probes inbox
	inbox_previews job_runs job_waiting log mcp_listings memory memory_digests memory_notes memory_terms meta outbox
	outlook outlook_seen outlook_seen_order outlook_watch runnable_begun runnable_catalogs runnable_queued schedules
	schedules_due secrets self self_prompts served_ports settings spend squad_reports squads team_chains telegram_bots
	telegram_offsets trigger_threads trigger_threads_order triggers turns verdicts wakes webhook_deliveries
	webhook_deliveries_order`)

// unpack returns the folder that holds the store of one of the format 1 files.
func unpack(t *testing.T, name string) string {
	file, err := os.Open(planetest.Format1File(name))
	planetest.Must(t, err)
	defer file.Close()
	dir := t.TempDir()
	tar := exec.Command("tar", "-xzf", "-", "-C", dir)
	if tar.Stdin = file; strings.HasSuffix(name, ".age") {
		key, err := age.NewScryptIdentity(planetest.Format1Passphrase)
		planetest.Must(t, err)
		tar.Stdin, err = age.Decrypt(file, key)
		planetest.Must(t, err)
		dir = filepath.Join(dir, "state")
	}
	planetest.Must(t, tar.Run())
	return dir
}

// rawRecords returns all that a store holds, by bucket and key.
func rawRecords(t *testing.T, dir string) map[string]map[string][]byte {
	db, err := bolt.Open(filepath.Join(dir, store.FileName), 0o600, &bolt.Options{ReadOnly: true})
	planetest.Must(t, err)
	defer db.Close()
	all := map[string]map[string][]byte{}
	planetest.Must(t, db.View(func(tx *bolt.Tx) error {
		return tx.ForEach(func(name []byte, b *bolt.Bucket) error {
			all[string(name)] = map[string][]byte{}
			return b.ForEach(func(key, value []byte) error {
				all[string(name)][string(key)] = bytes.Clone(value)
				return nil
			})
		})
	}))
	return all
}

// decodeWhole fails on a field that typ has no place for, which today's code would lose.
func decodeWhole(raw []byte, typ reflect.Type) error {
	record := reflect.New(typ).Interface()
	if m, is := record.(proto.Message); is {
		if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(raw, m); err != nil || proto.Size(m) == len(raw) {
			return err
		}
		return errors.New("it has unknown fields")
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.DisallowUnknownFields()
	return decoder.Decode(record)
}

// fits says whether a key has the parts that are drawn for it.
func fits(key, drawn string) bool {
	pattern := ""
	for part := range strings.FieldsSeq(drawn) {
		switch _, size, hashed := strings.Cut(part, ":"); {
		case hashed:
			pattern += ".{" + size + "}"
		case part[0] == '#':
			pattern += ".{8}"
		case part[0] == '"':
			pattern += strings.Trim(part, `"`) + `\x00`
		case part[0] == '\'':
			pattern += strings.Trim(part, "'")
		case part[0] == '[':
			pattern += `([ -~]+\x00)?`
		default:
			pattern += `[ -~]+\x00`
		}
	}
	var runes []rune // one for each byte, since a pattern counts runes
	for _, b := range []byte(key) {
		runes = append(runes, rune(b))
	}
	return regexp.MustCompile("(?s)^" + pattern + "$").MatchString(string(runes))
}

func TestEveryRecordOfFormat1OpensWhole(t *testing.T) {
	drawn, types := drawing(t), map[string]reflect.Type{}
	for _, table := range store.Declared {
		types[table.Bucket] = table.Record
	}
	for _, name := range []string{"state.tar.gz", "backup.tar.gz.age"} {
		t.Run(name, func(t *testing.T) {
			dir := unpack(t, name)
			before := rawRecords(t, dir)
			planetest.Contains(t, string(before["meta"]["identity"]), `"format":1,`)
			db, err := store.Open(dir)
			planetest.Must(t, err)
			planetest.Must(t, db.Close())
			after := rawRecords(t, dir)
			planetest.Contains(t, string(after["meta"]["identity"]), fmt.Sprintf(`"format":%d,`, store.Format))

			for _, bucket := range format1Buckets {
				if was, is := len(before[bucket]), len(after[bucket]); was == 0 || is != was {
					t.Errorf("%s had %d records, and has %d", bucket, was, is)
				}
			}
			for bucket, records := range after {
				if types[bucket] == nil {
					t.Fatalf("nothing reads the bucket %s", bucket)
				}
				for key, raw := range records {
					if err := decodeWhole(raw, types[bucket]); err != nil {
						t.Errorf("record %q of %s: %v", key, bucket, err)
					}
					if !fits(key, drawn[bucket].key) {
						t.Errorf("%s is drawn with the key %s, and has %q", bucket, drawn[bucket].key, key)
					}
				}
			}
		})
	}
}
