package backup

import (
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"
)

func TestFinishGoesOnAfterACrash(t *testing.T) {
	files := []string{"checkpoints/scout.pack", "held", "secret.key", "squad.db"}
	for moved := range len(files) + 1 {
		dir, state := t.TempDir(), fstest.MapFS{}
		for i, file := range files {
			if state[file] = (&fstest.MapFile{Data: []byte("new")}); i >= moved {
				state[file], state[stagedName+"/"+file] = &fstest.MapFile{Data: []byte("old")}, state[file]
			}
		}
		state[stagedName+"/"+homesName+"/scout"] = &fstest.MapFile{}
		if err := os.CopyFS(dir, state); err != nil {
			t.Fatal(err)
		}
		for _, want := range []bool{true, false} {
			if replaced, err := Finish(dir); replaced != want || err != nil {
				t.Fatalf("with %d moved: %t, %v", moved, replaced, err)
			}
		}
		for _, file := range files {
			if got, err := os.ReadFile(filepath.Join(dir, file)); string(got) != "new" {
				t.Errorf("with %d moved, %s is %q: %v", moved, file, got, err)
			}
		}
		if left, _ := os.ReadDir(dir); len(left) != len(files) {
			t.Errorf("with %d moved, there is %v", moved, left)
		}
	}
}
