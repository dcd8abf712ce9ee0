package files

import (
	"bytes"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
)

// The jail's resolver has an address for every name, so a client that tried its search domains first would
// turn "db" into "db.corp.example", which the user has not approved. A command that can look names up therefore
// reads settings that try each name as it is. The host's search domains apply later, to an approved name.
const (
	resolvConfPath    = "/etc/resolv.conf"
	resolvConf        = "nameserver 127.77.0.53\noptions ndots:0\n"
	resolvConfComment = "# marex's jail shows this in place of the host's settings.\n"
)

// readsResolvConf is false once the user has approved the file, since the command may then write back what it read.
// cp gets the real file too, as it skips one that is not what stat found.
func (op *operation) readsResolvConf(path string, flags int) bool {
	return path == resolvConfPath && op.Rules.Resolves && flags&(unix.O_ACCMODE|unix.O_TRUNC|unix.O_CREAT|unix.O_DIRECTORY) == 0 &&
		op.Rules.Zone(path).Kind == guard.KindSystem && !op.isCopier()
}

// openResolvConf fills the size that stat gives, where the settings fit. The real file may be missing, or a link out of view.
func openResolvConf(op *operation, cloexec bool) error {
	s := standIn{content: []byte(resolvConf)}
	s.like.Mode = 0o644
	if n, err := op.resolvePath(unix.AT_FDCWD, resolvConfPath, 0); err == nil && n.is(unix.S_IFREG) {
		const largest = 64 << 10
		s.like = n.stat
		if n.stat.Size >= int64(len(resolvConfComment+resolvConf)) {
			s.content = []byte(resolvConfComment + resolvConf)
		}
		s.content = append(s.content, bytes.Repeat([]byte{'\n'}, max(0, int(min(n.stat.Size, largest))-len(s.content)))...)
	}
	op.Reset() // looking for the real file is no attempt of the command's
	s.size = int64(len(s.content))
	fd, err := s.open(op)
	if err != nil {
		return err
	}
	return op.ReturnFile(fd, cloexec)
}
