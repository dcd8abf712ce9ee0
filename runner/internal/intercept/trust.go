package intercept

import (
	"bytes"
	"cmp"
	"crypto/sha1"
	"crypto/x509"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"

	"marex/jail/realpath"
)

const (
	maxBundleBytes = 16 << 20
	// keystorePassword is Java's customary one. It only guards the file against damage.
	keystorePassword = "changeit"
)

// bundleVariables name a file of authorities, each to some programs.
var bundleVariables = []string{
	"SSL_CERT_FILE", "NIX_SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "npm_config_cafile", "DENO_CERT",
	"REQUESTS_CA_BUNDLE", "PIP_CERT", "HTTPLIB2_CA_CERTS", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
}

var systemBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
}

// Jail is what a [Trust] needs of a jail.
type Jail interface {
	// Getenv returns a variable as commands get it.
	Getenv(name string) string
	// Provide makes a file that commands can read, and returns its path.
	Provide(name string, content []byte) (string, error)
}

// Trust is who vouches for servers, inside one jail and outside it.
type Trust struct {
	Authority *Authority
	// Env has a command's programs accept the run's authority, beside those that they accept anyway.
	Env []string
	// Roots returns the user's own authorities, which the run's is not among.
	Roots func() *x509.CertPool
}

// NewTrust writes the jail's lists of authorities. A file for which writable is true vouches for no real server.
func NewTrust(authority *Authority, jail Jail, writable func(path string) bool) (*Trust, error) {
	var inside, outside certificates
	planted := func(path string) (through bool) {
		absolute, _ := filepath.Abs(path) // without a current folder, a relative path leads nowhere
		target, _ := realpath.Resolve("/", absolute, func(symlink, _ string) bool {
			through = through || writable(symlink)
			return true
		})
		return path != "" && (through || writable(target))
	}
	add := func(path string, parse func([]byte) [][]byte) {
		found := parse(readFile(path))
		if inside.add(found); !planted(path) {
			outside.add(found)
		}
	}
	for _, path := range bundlePaths(jail) {
		add(path, parsePEM)
	}
	options := jail.Getenv("JAVA_TOOL_OPTIONS")
	if path := keystorePath(jail, options); path != "" {
		add(path, parseKeystore)
	}
	inside.add([][]byte{authority.certificate.Raw})

	bundle, bundleErr := jail.Provide("authorities.pem", inside.bundle())
	keystore, keystoreErr := jail.Provide("authorities.jks", inside.keystore())
	if err := errors.Join(bundleErr, keystoreErr); err != nil {
		return nil, fmt.Errorf("write the jail's list of certificate authorities: %w", err)
	}
	trust := &Trust{Authority: authority, Roots: sync.OnceValue(func() *x509.CertPool { return outside.pool(planted) })}
	for _, variable := range bundleVariables {
		trust.Env = append(trust.Env, variable+"="+bundle)
	}
	// bun install ignores NODE_EXTRA_CA_CERTS, and its options cannot be quoted.
	if !strings.ContainsAny(bundle, " \t\n") {
		trust.Env = append(trust.Env, "BUN_OPTIONS=--cafile="+bundle)
	}
	options += ` -Djavax.net.ssl.trustStore="` + keystore + `" -Djavax.net.ssl.trustStoreType=JKS -Djavax.net.ssl.trustStorePassword=` + keystorePassword
	trust.Env = append(trust.Env, "JAVA_TOOL_OPTIONS="+strings.TrimSpace(options))
	return trust, nil
}

// Extend returns the path of a copy of the generated settings file that a variable names, with lines added.
func Extend(jail Jail, variable, lines string) (string, error) {
	content := append(readFile(jail.Getenv(variable)), "\n"+lines...)
	// Calls that run at once may have different credentials.
	return jail.Provide(fmt.Sprintf("%s-%08x", variable, crc32.ChecksumIEEE(content)), content)
}

// bundlePaths lists the files that the variables would override.
func bundlePaths(jail Jail) (paths []string) {
	if jail.Getenv("SSL_CERT_FILE") == "" {
		paths = append(paths, firstFile(systemBundles...))
	}
	for _, variable := range bundleVariables {
		paths = append(paths, jail.Getenv(variable))
	}
	// The jail generates these two files, with the user's cafile and http.sslCAInfo in them.
	setting := regexp.MustCompile(`(?im)^\s*(?:cafile|sslcainfo)\s*=\s*"?([^"\n]+)`)
	for _, variable := range []string{"npm_config_globalconfig", "GIT_CONFIG_SYSTEM"} {
		for _, match := range setting.FindAllSubmatch(readFile(jail.Getenv(variable)), -1) {
			paths = append(paths, string(match[1]))
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func keystorePath(jail Jail, options string) string {
	_, named, _ := strings.Cut(options, "-Djavax.net.ssl.trustStore=")
	named, _, _ = strings.Cut(named, " ")
	return cmp.Or(strings.Trim(named, `"'`),
		firstFile(jail.Getenv("JAVA_HOME")+"/lib/security/cacerts", "/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts"))
}

func firstFile(paths ...string) string {
	for _, path := range paths {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

// readFile returns nothing for what a program could not read either, and never waits on a pipe.
func readFile(path string) []byte {
	if !filepath.IsAbs(path) {
		return nil
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	content, _ := io.ReadAll(io.LimitReader(file, maxBundleBytes))
	return content
}

// parsePEM takes only the certificates, so that no key in the same file reaches the jail.
func parsePEM(content []byte) (found [][]byte) {
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			found = append(found, block.Bytes)
		}
	}
	return found
}

// parseKeystore finds the certificates that Java's cacerts holds unencrypted, as JKS or as PKCS #12.
func parseKeystore(content []byte) (found [][]byte) {
	const sequence, headerBytes = "\x30\x82", 4 // followed by a length of two bytes
	for {
		start := bytes.Index(content, []byte(sequence))
		if start < 0 || len(content) < start+headerBytes {
			return found
		}
		content = content[start:]
		size := min(headerBytes+int(binary.BigEndian.Uint16(content[2:])), len(content))
		if _, err := x509.ParseCertificate(content[:size]); err == nil {
			found, content = append(found, content[:size]), content[size:]
		} else {
			content = content[1:]
		}
	}
}

// certificates is a list, in DER, without repeats.
type certificates [][]byte

func (c *certificates) add(more [][]byte) {
	*c = append(*c, more...)
	slices.SortFunc(*c, bytes.Compare)
	*c = slices.CompactFunc(*c, bytes.Equal)
}

func (c certificates) bundle() (text []byte) {
	for _, der := range c {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return text
}

func (c certificates) pool(planted func(path string) bool) *x509.CertPool {
	pool, err := x509.SystemCertPool()
	// Package x509 follows these two variables wherever they lead.
	if err != nil || slices.ContainsFunc(append(filepath.SplitList(os.Getenv("SSL_CERT_DIR")), os.Getenv("SSL_CERT_FILE")), planted) {
		pool = x509.NewCertPool()
		pool.AppendCertsFromPEM(readFile(firstFile(systemBundles...)))
	}
	pool.AppendCertsFromPEM(c.bundle())
	return pool
}

// keystore writes the JKS format, which every version of Java reads.
func (c certificates) keystore() (store []byte) {
	const magic, version, trustedCertificate = 0xfeedfeed, 2, 2
	number := func(n uint32) { store = binary.BigEndian.AppendUint32(store, n) }
	text := func(s string) { store = append(binary.BigEndian.AppendUint16(store, uint16(len(s))), s...) }
	number(magic)
	number(version)
	number(uint32(len(c)))
	for i, der := range c {
		number(trustedCertificate)
		text(fmt.Sprint("authority-", i))
		store = binary.BigEndian.AppendUint64(store, 0) // when it was added
		text("X.509")
		number(uint32(len(der)))
		store = append(store, der...)
	}
	digest := sha1.New()
	for _, letter := range []byte(keystorePassword) {
		digest.Write([]byte{0, letter})
	}
	digest.Write([]byte("Mighty Aphrodite")) // the format's fixed salt
	digest.Write(store)
	return digest.Sum(store)
}
