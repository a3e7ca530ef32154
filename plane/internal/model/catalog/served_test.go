package catalog

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAProviderBehindAPrivateAuthorityListsItsModels(t *testing.T) {
	provider := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"data": [{"id": "qwen3"}]}`)
	}))
	defer provider.Close()
	bundle := filepath.Join(t.TempDir(), "ca.pem")
	must(0, os.WriteFile(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: provider.Certificate().Raw}), 0o600))
	c := open(t)
	must(0, c.apply(fmt.Sprintf("providers.local.base_url = %q", provider.URL)))
	if _, err := c.served(t.Context(), "local"); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("without the bundle: %v", err)
	}

	must(0, c.apply(fmt.Sprintf("web.ca_bundle = %q", bundle)))
	if models, err := c.served(t.Context(), "local"); err != nil || len(models) != 1 || models[0].GetId() != "qwen3" {
		t.Errorf("with the bundle: %v, %v", models, err)
	}
}
