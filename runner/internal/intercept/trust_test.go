package intercept

import (
	"crypto/x509"
	"os"
	"strings"
	"syscall"
	"testing"

	"marex/internal/testkit/must"
)

// folder is a jail's environment, and a place for its files.
type folder struct {
	path string
	env  map[string]string
}

func (f folder) Getenv(name string) string { return f.env[name] }

func (f folder) Provide(name string, content []byte) (string, error) {
	return f.path + "/" + name, os.WriteFile(f.path+"/"+name, content, 0o600)
}

func TestTrustKeepsTheUsersAuthoritiesAndNoOthers(t *testing.T) {
	jail := folder{t.TempDir(), map[string]string{}}
	authorities := map[string]*Authority{"run": must.Get(NewAuthority())}
	file := func(name string, format func(certificates) []byte) string {
		authorities[name] = must.Get(NewAuthority())
		return must.Get(jail.Provide(name, append(format(certificates{authorities[name].certificate.Raw}), "\n-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n"...)))
	}
	jail.env["SSL_CERT_FILE"] = file("variable", certificates.bundle)
	jail.env["NODE_EXTRA_CA_CERTS"] = file("writable", certificates.bundle)
	t.Setenv("SSL_CERT_FILE", jail.env["NODE_EXTRA_CA_CERTS"])
	jail.env["JAVA_TOOL_OPTIONS"] = "-Xss1m -Djavax.net.ssl.trustStore=" + file("java", certificates.keystore)
	jail.env["npm_config_globalconfig"] = must.Get(jail.Provide("npmrc", []byte("audit=false\ncafile="+file("npm", certificates.bundle)+"\n")))
	jail.env["GIT_CONFIG_SYSTEM"] = must.Get(jail.Provide("gitconfig", []byte("[http]\n\tsslCAInfo = \""+file("git", certificates.bundle)+"\"\n")))
	jail.env["PIP_CERT"], jail.env["AWS_CA_BUNDLE"] = jail.path+"/writable-link", jail.path+"/pipe"
	must.Do(os.Symlink(file("linked", certificates.bundle), jail.env["PIP_CERT"]))
	must.Do(syscall.Mkfifo(jail.env["AWS_CA_BUNDLE"], 0o600))

	trust := must.Get(NewTrust(authorities["run"], jail, func(path string) bool { return strings.Contains(path, "/writable") }))
	bundle := must.Get(os.ReadFile(jail.path + "/authorities.pem"))
	inside := x509.NewCertPool()
	inside.AppendCertsFromPEM(bundle)
	for name, authority := range authorities {
		server := must.Get(x509.ParseCertificate(must.Get(authority.Certificate("api.test")).Certificate[0]))
		_, insideErr := server.Verify(x509.VerifyOptions{Roots: inside, DNSName: "api.test"})
		_, outsideErr := server.Verify(x509.VerifyOptions{Roots: trust.Roots(), DNSName: "api.test"})
		if insideErr != nil || (outsideErr != nil) != (name == "run" || name == "writable" || name == "linked") {
			t.Errorf("%s: inside %v, outside %v", name, insideErr, outsideErr)
		}
	}
	if inKeystore := len(parseKeystore(must.Get(os.ReadFile(jail.path + "/authorities.jks")))); inKeystore != len(authorities) || strings.Contains(string(bundle), "KEY") {
		t.Errorf("the keystore has %d certificates, and the bundle is:\n%s", inKeystore, bundle)
	}
	if options := trust.Env[len(trust.Env)-1]; !strings.HasPrefix(options, "JAVA_TOOL_OPTIONS=-Xss1m ") {
		t.Errorf("got %s", options)
	}
}

func FuzzKeystore(f *testing.F) {
	f.Add(certificates{must.Get(NewAuthority()).certificate.Raw}.keystore())
	f.Add([]byte("\x30\x82\xff"))
	f.Fuzz(func(t *testing.T, content []byte) {
		found := certificates(parseKeystore(content))
		if again := parseKeystore(found.keystore()); len(again) != len(found) {
			t.Errorf("%d certificates became %d", len(found), len(again))
		}
	})
}
