# nfpm runs in one architecture's tree, which has bin/, share/ and the maintainer scripts.
name: marex
arch: ${ARCH}
version: ${VERSION}
section: devel
priority: optional
maintainer: marex
description: |-
  Terminal coding agent whose tools run in a kernel jail
  Every tool call is confined to the workspace and to what the user approved,
  by Landlock, seccomp and namespaces. Calls are audited, and can be undone.
recommends: [git, ca-certificates]
contents:
  - src: bin/marex
    dst: /usr/bin/marex
  - src: share/man/man1/marex.1.gz
    dst: /usr/share/man/man1/marex.1.gz
  - src: share/bash-completion/completions/marex
    dst: /usr/share/bash-completion/completions/marex
  - src: share/fish/vendor_completions.d/marex.fish
    dst: /usr/share/fish/vendor_completions.d/marex.fish
  - src: share/zsh/site-functions/_marex
    dst: /usr/share/zsh/vendor-completions/_marex
    packager: deb
  - src: share/zsh/site-functions/_marex
    dst: /usr/share/zsh/site-functions/_marex
    packager: rpm
  - src: share/marex
    dst: /usr/share/marex
    type: tree
overrides:
  deb:
    scripts:
      postinstall: postinst
      postremove: postrm
deb:
  triggers:
    # So postinst runs again when AppArmor 4 arrives, as in an upgrade from Ubuntu 22.04.
    interest_noawait: [/etc/apparmor.d/abi]
rpm:
  buildhost: localhost
