# GOPROXY starts with the host's cache, whose lists of versions hold only what the host has
# downloaded. A command that picks a version gets a mirror without them, and so asks the real proxy.
case " $* ${GOFLAGS-}" in
*" get "* | *" tidy "* | *-mod=mod* | *" download "*@* | *" list "*-m* | *" install "*@* | *" run "*@*)
	case ${GOPROXY-} in "${host_proxy:-none}",*)
		seed
		GOPROXY=$mirror_proxy,${GOPROXY#*,}
		;;
	esac
	;;
esac
