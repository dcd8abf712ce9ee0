package risk

import "strings"

// Tools that manage remote things are too many to list by subcommand, but they share their verbs.
const (
	// erasingVerbs mean loss in whatever program they appear.
	erasingVerbs = "destroy|delete|purge|wipe|erase|terminate|drop|dropdb|nuke|teardown|unpublish|obliterate|expunge|decommission|flushall|deprovision"
	// destroyingVerbs mean loss in a tool that manages remote things.
	destroyingVerbs = erasingVerbs + "|rm|rb|del|remove|prune|flush|truncate|reset|uninstall|deregister|forget|down|undeploy|clear|empty|deletefile|rmdir|rmdirs"
	changingVerbs   = "create|update|set|unset|put|add|apply|deploy|redeploy|publish|release|promote|rollback|undo|restore|import|upload|push|" +
		"patch|edit|modify|replace|rename|move|mv|cp|copy|sync|clone|mb|scale|autoscale|resize|start|stop|restart|reboot|kill|cancel|abort|pause|resume|" +
		"suspend|enable|disable|attach|detach|associate|disassociate|grant|revoke|authorize|rotate|lock|unlock|drain|cordon|uncordon|evict|taint|untaint|" +
		"label|annotate|expose|install|upgrade|up|merge|close|reopen|comment|review|approve|archive|unarchive|transfer|fork|invoke|execute|exec|send|" +
		"submit|run|rerun|trigger|leave|on|off|deallocate|deactivate|schedule|change|failover|seal|write|migrate|refund|invalidate|poweroff|shutdown|alter|launch"
	readingVerbs = "list|ls|get|read|describe|show|view|status|logs|log|info|inspect|cat|search|query|history|diff|plan|preview|validate|lint|" +
		"template|explain|help|version|whoami|top|wait|watch|tail|check|checks|download|can"
)

// verb reports whether the call's verb is of the given kind: "erases",
// "destroys" or "changes". The verb may be part of a subcommand, as in
// delete-stack and apps:destroy. Words after a reading verb are only names.
func (c *call) verb(kind string) bool {
	const maxSubcommands, maxSubcommandBytes = 6, 100
	if c.has("--help") {
		return false
	}
	changes := false
	for i, operand := range c.operands[:min(maxSubcommands, len(c.operands))] {
		if len(operand.text) > maxSubcommandBytes || strings.ContainsAny(operand.text, "/.= ") || kind == "erases" && i > 2 {
			continue
		}
		for piece := range strings.FieldsFuncSeq(strings.ToLower(operand.text), func(r rune) bool { return strings.ContainsRune(":-_", r) }) {
			switch {
			// In these tools it may name a service, as in "aws logs delete-log-group".
			case oneOf("logs|log|search|query|template|plan", piece) && oneOf("aws|az|gcloud|oci", c.name):
			case oneOf(readingVerbs, piece):
				return false
			case kind == "erases" && oneOf(erasingVerbs, piece), kind == "destroys" && oneOf(destroyingVerbs, piece):
				return true
			case oneOf(changingVerbs, piece):
				changes = true
			}
		}
	}
	return kind == "changes" && changes
}
