package proxy

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"sync"
	"time"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/secret"
)

const (
	keyPurpose = "proxy authority"
	maxLeaves  = 512
	leafLife   = 30 * 24 * time.Hour
	// slack allows for an engine on another machine, whose clock differs.
	slack = 48 * time.Hour
)

type storedAuthority struct {
	Certificate []byte `json:"certificate"`
	SealedKey   []byte `json:"sealed_key"`
}

var authorities = store.JSON[storedAuthority]("authority")

// authority signs a certificate for each host that a sandbox connects to.
type authority struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey

	mu     sync.Mutex
	leaves map[string]*tls.Certificate
}

// openAuthority makes a new one if the old one's key cannot be read. Only sandboxes trust it, and
// they are replaced when it changes.
func openAuthority(db *store.DB, vault *secret.Vault) (*authority, error) {
	name := store.Name("proxy")
	stored, err := db.Read(func(tx *store.Tx) (*storedAuthority, error) { return authorities.Get(tx, name) })
	if err != nil {
		return nil, err
	}
	a := &authority{leaves: map[string]*tls.Certificate{}}
	if stored != nil && a.load(stored, vault) == nil {
		return a, nil
	}
	if a.cert, a.key, err = issue(&x509.Certificate{
		Subject:  pkix.Name{Organization: []string{"squad"}, CommonName: "squad proxy " + db.PlaneID()},
		NotAfter: time.Now().AddDate(30, 0, 0), KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}, nil); err != nil {
		return nil, err
	}
	key, err := x509.MarshalECPrivateKey(a.key)
	if err != nil {
		return nil, err
	}
	stored = &storedAuthority{Certificate: a.cert.Raw, SealedKey: vault.Seal(keyPurpose, key)}
	return a, db.Update(func(tx *store.Tx) error { return authorities.Put(tx, name, stored) })
}

func (a *authority) load(stored *storedAuthority, vault *secret.Vault) error {
	key, err := vault.Unseal(keyPurpose, stored.SealedKey)
	if err == nil {
		a.key, err = x509.ParseECPrivateKey(key)
	}
	if err == nil {
		a.cert, err = x509.ParseCertificate(stored.Certificate)
	}
	return err
}

// issue makes a key and its certificate, which with no signer signs itself.
func issue(template *x509.Certificate, signer *authority) (*x509.Certificate, *ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if signer == nil {
		signer = &authority{cert: template, key: key}
	}
	template.NotBefore = time.Now().Add(-slack)
	der, err := x509.CreateCertificate(rand.Reader, template, signer.cert, key.Public(), signer.key)
	if err != nil {
		return nil, nil, err
	}
	cert, err := x509.ParseCertificate(der)
	return cert, key, err
}

func (a *authority) pem() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.cert.Raw}))
}

func (a *authority) leaf(host string) (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if leaf := a.leaves[host]; leaf != nil && time.Until(leaf.Leaf.NotAfter) > slack {
		return leaf, nil
	}
	template := &x509.Certificate{
		Subject: pkix.Name{Organization: []string{"squad"}}, NotAfter: time.Now().Add(leafLife),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	cert, key, err := issue(template, a)
	if err != nil {
		return nil, err
	}
	if len(a.leaves) >= maxLeaves {
		clear(a.leaves)
	}
	a.leaves[host] = &tls.Certificate{Certificate: [][]byte{cert.Raw}, PrivateKey: key, Leaf: cert}
	return a.leaves[host], nil
}
