package risk

import "strings"

// statements returns, in lower case and without string literals, all the text
// that a database client may run. The program's own name comes first, so that
// a statement typed straight into the shell is read too.
func (c *call) statements() string {
	text := []string{c.name}
	for _, arg := range c.args {
		// The statement may be attached to its flag, as in -e"DROP TABLE t".
		if isFlag(arg.text) && arg.text[1] != '-' {
			arg.text = arg.text[2:]
		}
		text = append(text, arg.text)
	}
	return sqlLiteral().ReplaceAllString(strings.ToLower(strings.Join(text, " ")+";"+c.in.text), "''")
}

var (
	sqlLiteral = lazyRegexp(`'[^'\n]*'`)
	dropping   = lazyRegexp(`\bdrop\s+(database|table|schema|keyspace|tablespace|owned|collection|measurement)\b|\btruncate\s+[\w"` + "`" + `]|` +
		`\bflush(all|db|_all)\b|\.drop(database|collection|allusers)?\s*\(|\.(deletemany|remove)\s*\(\s*(\{\s*\})?\s*\)|\bdetach\s+delete\b`)
	altering = lazyRegexp(`\bdrop\s+\w|\b(grant|revoke)\s+\w|\balter\s+(user|role|system|database)\b|\bshutdown(server)?\b|\bpg_terminate_backend\b|` +
		`\bconfig\s+(set|rewrite|resetstat)\b|\b(slaveof|replicaof|swapdb)\b|\b(cluster|debug|script|function)\s+(reset|segfault|crash|sleep|flush)\b|` +
		`\b(reset|purge)\s+(master|slave|replica|binary)\b|\.(deletemany|updatemany|dropindex(es)?|dropuser|droprole)\s*\(`)
	deleting = lazyRegexp(`\bdelete\s+from\b`)
	updating = lazyRegexp(`\bupdate\s+\S+\s+set\b`)
	// narrowed finds a condition, unless it is one of those written to match every row.
	narrowed = lazyRegexp(`\bwhere\b`)
	everyRow = lazyRegexp(`\bwhere\s+(1\s*=\s*1|true|1)\s*$`)
)

// dropsData reports whether statements discard a whole table or database.
func dropsData(text string) bool {
	return dropping().MatchString(text) || unconditional(text, deleting().MatchString)
}

// altersData reports whether statements rewrite every row, or change a schema, an account or the server.
func altersData(text string) bool {
	return altering().MatchString(text) || unconditional(text, updating().MatchString)
}

func unconditional(text string, isKind func(string) bool) bool {
	for statement := range strings.SplitSeq(text, ";") {
		if isKind(statement) && (!narrowed().MatchString(statement) || everyRow().MatchString(statement)) {
			return true
		}
	}
	return false
}
