package plane

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/planetest"
)

// drawnBucket is a line of the drawing in store/schema.go.
type drawnBucket struct{ owner, key, value string }

var (
	ownerLine  = regexp.MustCompile(`^//\t(\w+/[\w/]+)$`)
	bucketLine = regexp.MustCompile(`^//\t├── (\w+) +(.+?) +→ (struct \{\}|\S+)`)
)

func drawing(t *testing.T) map[string]drawnBucket {
	source, err := os.ReadFile("internal/base/store/schema.go")
	planetest.Must(t, err)
	buckets, owner := map[string]drawnBucket{}, ""
	for line := range strings.SplitSeq(string(source), "\n") {
		if m := ownerLine.FindStringSubmatch(line); m != nil {
			owner = m[1]
		} else if m := bucketLine.FindStringSubmatch(line); m != nil {
			buckets[m[1]] = drawnBucket{owner, m[2], m[3]}
		}
	}
	return buckets
}

// declares says whether a package's source declares a bucket. seen.New also declares NAME_order.
func declares(t *testing.T, pkg, bucket string) bool {
	files, err := filepath.Glob(filepath.Join("internal", pkg, "*.go"))
	planetest.Must(t, err)
	return slices.ContainsFunc(files, func(file string) bool {
		source, err := os.ReadFile(file)
		planetest.Must(t, err)
		return strings.Contains(string(source), `]("`+bucket+`")`) || strings.Contains(string(source), `seen.New("`+strings.TrimSuffix(bucket, "_order")+`"`)
	})
}

func TestTheSchemaDrawsEveryBucketAsItIsDeclared(t *testing.T) {
	drawn := drawing(t)
	for _, table := range store.Declared {
		switch b, found := drawn[table.Bucket]; {
		case !found:
			t.Errorf("the bucket %s is not drawn in store/schema.go, or is declared twice", table.Bucket)
		case b.value != table.Record.String():
			t.Errorf("%s is drawn with %s, and holds %s", table.Bucket, b.value, table.Record)
		case !declares(t, b.owner, table.Bucket):
			t.Errorf("%s is drawn under %s, which does not declare it", table.Bucket, b.owner)
		}
		delete(drawn, table.Bucket)
	}
	for bucket := range drawn {
		t.Errorf("%s is drawn, but no package declares it", bucket)
	}
}

func isMessage(typ reflect.Type) bool {
	return reflect.PointerTo(typ).Implements(reflect.TypeFor[proto.Message]())
}

// bareMessage returns a protobuf message that encoding/json would meet within typ, or nil.
func bareMessage(typ reflect.Type, visited map[reflect.Type]bool) reflect.Type {
	if visited[typ] || strings.HasPrefix(typ.String(), "store.Message[") {
		return nil
	}
	visited[typ] = true
	switch kind := typ.Kind(); {
	case isMessage(typ):
		return typ
	case kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Array || kind == reflect.Map:
		return bareMessage(typ.Elem(), visited)
	case kind == reflect.Struct:
		for field := range typ.Fields() {
			if (field.IsExported() || field.Anonymous) && field.Tag.Get("json") != "-" {
				if found := bareMessage(field.Type, visited); found != nil {
					return found
				}
			}
		}
	}
	return nil
}

func TestNoRecordHoldsAProtobufMessageAsJSON(t *testing.T) {
	for _, table := range store.Declared {
		if found := bareMessage(table.Record, map[reflect.Type]bool{}); found != nil && found != table.Record {
			t.Errorf("a record of %s holds a %s; make the field a store.Message", table.Bucket, found)
		}
	}
}
