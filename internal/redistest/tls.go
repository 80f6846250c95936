package redistest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/url"
	"time"
)

// StartTLS is Start for a server that speaks only TLS. Its URL names the
// certificate to trust, which is new and signs itself.
func StartTLS(t T, args ...string) *Server {
	t.Helper()
	s := newServer(t, "redis-server")
	certificate, key, err := selfSigned()
	if err != nil {
		t.Fatalf("%v", err)
	}
	ca := s.write("cert.pem", certificate)
	s.write("key.pem", key)
	s.tls = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: host}
	s.tls.RootCAs.AppendCertsFromPEM(certificate)
	s.start(noSaving+"tls-cert-file cert.pem\ntls-key-file key.pem\ntls-auth-clients no\n", args)
	s.URL = "rediss://" + s.Addr + "?ca=" + url.QueryEscape(ca)
	return s
}

func selfSigned() (certificatePEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "redistest"},
		IPAddresses:           []net.IP{net.ParseIP(host)},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(24 * time.Hour),
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), err
}
