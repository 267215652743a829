"""Lists the values that the samples are made of. Only the programs say which are right."""

# Whether these work depends on what a host has, which no table can know: files, cgroups, addresses, servers,
# kernel features and processors. The last few would end the lab's own use of the program.
OF_THE_HOST = "|".join(
    (
        r".*(-file|File|-dir|Dir|-path|Path|-config|-manifest|-filepath-.*|-socket-path)",
        r"tls-sni-cert-key|log-outputs|resolvConf|containerd.*|container-hints|staticPodURL.*|extenders",
        r".*[cC]groups?|cgroupRoot|cgroupsPerQOS|failCgroupV1|singleProcessOOMKill|failSwapOn|memorySwap.*",
        r".*Endpoint|tracing.endpoint|etcd-servers-overrides|listen-.*|peer-advertise-.*|.*-allowed-(cn|hostname)",
        r"protectKernelDefaults|userNamespaces.*|reservedMemory|memoryManagerPolicy|.*memory-mlock",
        r"conntrack\.(maxPerCore|min)|winkernel.*|windowsRunAsService|bindAddressHardFail",
        r"etcd-prefix|storage-driver-.*|emulated-version|min-compatibility-version|enable-log-rotation",
    )
)
HOST_GATES = r"All(Alpha|Beta)|KubeletInUserNamespace"

FLAGS = {
    "bool": ("true", "false", "yes"),
    "number": ("-1", "0", "1", "40", "200000", "0.01", "8Gi"),
    "duration": ("-1s", "0", "500ms", "4s", "2h", "30", "1d"),
    "string": ("", "nonsense"),
    "ip": ("0.0.0.0", "localhost"),
}
FIELDS = {
    "bool": (True, False, "no"),
    "number": (-5, 0, 1, 40, 200000, 0.5, "7"),
    "duration": ("-1s", "0s", "500ms", "4s", "2h", 30, "1d"),
    "string": ("", "nonsense", 7),
    "nanoseconds": ("-1s", "4s", 10**9, "30"),
    "quantity": ("1Mi", "1MB", 0),
}

_CIPHERS = ("TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,TLS_AES_128_GCM_SHA256", "ECDHE-RSA-AES128-GCM-SHA256")
_THRESHOLDS = [
    {"memory.available": amount} for amount in ("300Mi", "5%", "0%", "0", "-1", "101%", "300MB", 300)
] + [{"memory.availabe": "1Mi"}, {"pid.available": "1%"}]
_RESERVED = [
    {"cpu": "100m", "pid": "100"},
    {"cpu": 1},
    {"memory": "-1Mi"},
    {"memory": "1GB"},
    {"disk": "1Gi"},
]
NAMED = {
    "v": ("2", "-1"),
    "vmodule": ("main=2", "main", "main=x"),
    "logging-format": ("json", "JSON"),
    "logging.format": ("json",),
    "log-text-info-buffer-size": ("0", "1Ki"),
    "tls-cipher-suites": _CIPHERS,
    "cipher-suites": _CIPHERS,
    "tlsCipherSuites": [cipher.split(",") for cipher in _CIPHERS],
    "tls-min-version": ("VersionTLS13", "TLS1.3", "1.3"),
    "tls-max-version": ("TLS1.3", "TLS1.2"),
    "tlsMinVersion": ("VersionTLS13", "TLS1.3"),
    "tls-curve-preferences": ("29,23", "7"),
    "tlsCurvePreferences": ([29], [7]),
    "show-hidden-metrics-for-version": ("1.34", "1.35"),
    "showHiddenMetricsForVersion": ("1.34", "1.35"),
    "feature-gates": (
        "ContainerStopSignals=true",
        "ContainerStopSignals",
        "InitialCorruptCheck=true",
        "ControllerManagerReleaseLeaderElectionLockOnExit=true",
    ),
    "featureGates": ({"ContainerStopSignals": True}, {"ContainerStopSignals": "true"}),
    "allow-metric-labels": ("apiserver_request_total,verb=GET", "a=b"),
    "cloud-provider": ("external", "aws"),
    "kube-api-content-type": ("application/json",),
    # etcd
    "auto-compaction-mode": ("revision", "hourly"),
    "auto-compaction-retention": ("1", "5m", "1d"),
    "log-level": ("warn", "warning", "INFO"),
    "log-format": ("console", "text"),
    "metrics": ("extensive",),
    "heartbeat-interval": ("200", "250"),
    "backend-bbolt-freelist-type": ("array",),
    # The API server
    "enable-admission-plugins": ("NamespaceExists,PodNodeSelector", "PodSecurityPolicy", "EventRateLimit"),
    "disable-admission-plugins": ("DefaultStorageClass", "Nodestriction"),
    "authorization-mode": ("Node,RBAC", "RBAC,Node,RBAC", "Node,RBAC,Webhook", "rbac"),
    "runtime-config": (
        "api/all=true",
        "batch/v1",
        "batch/v2alpha1=true",
        "nope.k8s.io/v1=true",
        "batch/v1=maybe",
    ),
    "audit-log-format": ("legacy",),
    "audit-log-mode": ("batch", "blocking-strict"),
    "service-node-port-range": ("20000-32767", "32767-20000", "20000+100"),
    "service-account-issuer": ("https://api.example.org",),
    "service-account-jwks-uri": ("https://api.example.org/jwks", "http://api.example.org/jwks"),
    "storage-media-type": ("application/json",),
    "cors-allowed-origins": (r"//example\.org(:|$)", ".*"),
    "watch-cache-sizes": ("pods#0", "pods=0"),
    "kubelet-preferred-address-types": ("InternalIP",),
    "strict-transport-security-directives": ("max-age=60,preload",),
    "kubernetes-service-node-port": ("30443",),
    "controllers": ("*,-ttl", "*,tokencleaner,-ttl-controller", "*,-nope"),
    # The kubelet
    "evictionHard": _THRESHOLDS,
    "evictionSoft": _THRESHOLDS[:3],
    "evictionMinimumReclaim": _THRESHOLDS,
    "eviction-hard": ("memory.available<100Mi", "memory.available=100Mi", "memory<1"),
    "systemReserved": _RESERVED,
    "kubeReserved": _RESERVED,
    "kube-reserved": ("cpu=100m,memory=10Mi", "cpu"),
    "qosReserved": ({"memory": "50%"}, {"memory": "50"}),
    "enforceNodeAllocatable": (["none"], ["pods", "none"], ["pods", "pods"], ["system-reserved"]),
    "cpuManagerPolicy": ("static", "none", "Static"),
    "topologyManagerPolicy": ("best-effort", "single-numa-node"),
    "topologyManagerScope": ("pod",),
    "hairpinMode": ("none",),
    "cgroupDriver": ("systemd",),
    "containerLogMaxSize": ("50Mi", "50MB"),
    "allowedUnsafeSysctls": (["net.core.somaxconn", "kernel.msg*", "net.*"], ["vm.max_map_count"]),
    "authorization.mode": ("AlwaysAllow", "RBAC"),
    "configMapAndSecretChangeDetectionStrategy": ("Cache", "watch"),
    "imagePullCredentialsVerificationPolicy": ("AlwaysVerify",),
    "reservedSystemCPUs": ("0",),
    "address": ("0.0.0.0",),
    "shutdownGracePeriodByPodPriority": ([{"priority": 0, "shutdownGracePeriodSeconds": 20}],),
    # kube-proxy
    "mode": ("iptables", "userspace"),
    "metricsBindAddress": ("0.0.0.0:10249", "0.0.0.0", "[::]:10249", ":10249", "localhost:10249"),
    "nodePortAddresses": (["primary"], ["192.0.2.0/24"], ["192.0.2.11"], ["primary", "192.0.2.0/24"]),
    "detectLocalMode": ("NodeCIDR", "BridgeInterface"),
}


def _profile(**more):
    return {"profiles": [{"schedulerName": "default-scheduler", **more}]}


def _arguments(plugin, **args):
    return _profile(pluginConfig=[{"name": plugin, "args": args}])


def _audit(**rule):
    return {"audit": {"rules": [rule]}}


def _security(**settings):
    kind = {"apiVersion": "pod-security.admission.config.k8s.io/v1", "kind": "PodSecurityConfiguration"}
    return {"admission": {"PodSecurity": kind | settings}}


def _limits(**limit):
    kind = {"apiVersion": "eventratelimit.admission.k8s.io/v1alpha1", "kind": "Configuration"}
    settings = {"EventRateLimit": kind | {"limits": [limit]}}
    return {"--enable-admission-plugins": "EventRateLimit", "admission": settings}


_STATIC = {"cpuManagerPolicy": "static", "kubeReserved": {"cpu": "100m"}}
_CONSTRAINT = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}
TOGETHER = {
    "etcd": [
        {"--heartbeat-interval": "250", "--election-timeout": "2500"},
        {"--tls-min-version": "TLS1.3", "--cipher-suites": _CIPHERS[0]},
        {"--tls-min-version": "TLS1.3", "--tls-max-version": "TLS1.2"},
        {"--corrupt-check-time": "1h", "--experimental-corrupt-check-time": "1h"},
        {"--feature-gates": "InitialCorruptCheck=true", "--experimental-initial-corrupt-check": "true"},
        {"--listen-metrics-urls": "http://0.0.0.0:2381"},
        {"--listen-metrics-urls": "0.0.0.0:2381"},
        {"--listen-metrics-urls": "http://example.org:2381"},
    ],
    "kube-apiserver": [
        {"--enable-admission-plugins": "PodSecurity", "--disable-admission-plugins": "PodSecurity"},
        {"--oidc-issuer-url": "https://192.0.2.99", "--oidc-client-id": "kubernetes"},
        {"--oidc-issuer-url": "http://192.0.2.99", "--oidc-client-id": "kubernetes"},
        {"--max-requests-inflight": "0", "--max-mutating-requests-inflight": "0"},
        *(_audit(level=level) for level in ("Request", "metadata")),
        _audit(verbs=["get"]),
        _audit(level="None", verbs="get"),
        _audit(level="None", omitStages=["Received"]),
        _audit(level="None", nonResourceURLs=["healthz"]),
        _audit(level="None", nonResourceURLs=["/healthz*"], namespaces=["default"]),
        _audit(level="None", resources=[{"group": "apps/v1"}]),
        _audit(level="None", resources=[{"group": "", "resourceNames": ["a"]}]),
        _audit(level="None", resources=[{"group": "", "resources": ["pods"], "resourceNames": ["a"]}]),
        *(_security(defaults={"enforce": level}) for level in ("baseline", "Baseline")),
        *(_security(defaults={"warn-version": version}) for version in ("v1.30", "1.30")),
        _security(default={"enforce": "baseline"}),
        _security(exemptions={"namespaces": ["a", "a"]}),
        {"admission": {"PodSecurity": {"defaults": {"enforce": "baseline"}}}},
        _limits(type="Namespace", qps=50, burst=100),
        _limits(type="namespace", qps=50, burst=100),
        _limits(type="Server", qps=50),
    ],
    "kube-controller-manager": [
        {"--leader-elect-lease-duration": "60s", "--leader-elect-renew-deadline": "40s"},
        {"--leader-elect": "false", "--leader-elect-renew-deadline": "40s"},
    ],
    "kube-scheduler": [
        _profile(plugins={"score": {"disabled": [{"name": "*"}], "enabled": [{"name": "ImageLocality"}]}}),
        _profile(plugins={"score": {"enabled": [{"name": "ImageLocalty"}]}}),
        _profile(plugin={}),
        {"profiles": [{"schedulerName": "a"}, {"schedulerName": "a"}]},
        {"profiles": [{"schedulerName": "a"}, {}]},
        *(
            _arguments("NodeResourcesFit", scoringStrategy={"type": strategy})
            for strategy in ("MostAllocated", "Most")
        ),
        _arguments("NodeResourcesFit", scoring={}),
        _arguments("PodTopologySpread", defaultConstraints=[_CONSTRAINT]),
        _arguments("PodTopologySpread", defaultConstraints=[_CONSTRAINT], defaultingType="List"),
        _arguments("InterPodAffinity", hardPodAffinityWeight=101),
    ],
    "kubelet": [
        _STATIC,
        {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"},
        {"--cpu-manager-policy": "static", "systemReserved": {"cpu": "0"}},
        *(
            _STATIC | {"cpuManagerPolicyOptions": {name: "true"}}
            for name in ("strict-cpu-reservation", "align-by-socket")
        ),
        {"evictionSoft": {"memory.available": "1Mi"}, "evictionSoftGracePeriod": {"memory.available": "1m"}},
        {"imageGCLowThresholdPercent": 90, "imageGCHighThresholdPercent": 95},
        {"serializeImagePulls": True, "maxParallelImagePulls": 4},
        {"shutdownGracePeriod": "5s", "shutdownGracePeriodCriticalPods": "10s"},
        {"maxPods": -5, "--max-pods": "50"},
        {"memoryManagerPolicy": "Static"},
        {"memoryManagerPolicy": "static"},
        {"memorySwap": {"swapBehavior": "UnlimitedSwap"}},
        {"userNamespaces": {"idsPerPod": 1000}},
        {"podLogsDir": "logs"},
    ],
}
