package launch

const sysSeccomp, sysExecveat = 277, 281
