# Defines the `cis` profile. It sets only defaults, so a user's own flag or setting wins.
{ config, kubegenLib, lib, ... }:
let
  inherit (kubegenLib) commas json nullableOption;
  inherit (config) kubegen;
  inherit (kubegen) oidc;
  inherit (kubegen.kube-apiserver) extraArgs;

  ciphers = lib.concatMap
    (signature: map (cipher: "TLS_ECDHE_${signature}_WITH_${cipher}") [ "AES_128_GCM_SHA256" "AES_256_GCM_SHA384" "CHACHA20_POLY1305" ])
    [ "ECDSA" "RSA" ];
  kubelet = lib.mapAttrs (_: lib.mkDefault) { podPidsLimit = 4096; seccompDefault = true; tlsCipherSuites = ciphers; };

  atLeast = lib.versionAtLeast kubegen.packages.kubernetes.version;
  # Only a file can leave some endpoints open, and the server refuses any --oidc flag beside one.
  # k3s lets nobody in anonymously.
  isOurs = !kubegen.k3s.enable && !extraArgs ? anonymous-auth && extraArgs.authentication-config or null == null;
  byFile = isOurs && atLeast "1.32" && !lib.any (lib.hasPrefix "oidc-") (lib.attrNames extraArgs);
  authentication = json "authentication" {
    apiVersion = "apiserver.config.k8s.io/${if atLeast "1.34" then "v1" else "v1beta1"}";
    kind = "AuthenticationConfiguration";
    anonymous = { enabled = true; conditions = map (path: { inherit path; }) [ "/healthz" "/livez" "/readyz" ]; };
    jwt = lib.optional oidc.enable oidc.authenticator;
  };
in
{
  options.kubegen.hardening = nullableOption (lib.types.enum [ "cis" ]) "cis"
    "Stricter defaults, based on the CIS benchmark for Kubernetes.";

  # nixpkgs writes 1, which audit tools do not take for true.
  config.services.etcd.extraConf = lib.mkIf (kubegen.hardening == "cis" && kubegen.etcd.enable)
    (lib.genAttrs [ "CLIENT_CERT_AUTH" "PEER_CLIENT_CERT_AUTH" ] (_: lib.mkDefault "true"));

  config.kubegen = lib.mkIf (kubegen.hardening == "cis") {
    programs = {
      kube-apiserver.defaults = {
        anonymous-auth = if isOurs && !byFile then false else null;
        authentication-config = if byFile then authentication else null;
        service-account-extend-token-expiration = false;
        tls-cipher-suites = commas ciphers;
      };
      kube-controller-manager.defaults = { terminated-pod-gc-threshold = 1000; tls-cipher-suites = commas ciphers; };
      kube-scheduler.defaults = { profiling = false; tls-cipher-suites = commas ciphers; };
    };

    kube-apiserver.admission.defaults = {
      DenyServiceExternalIPs = null;
      EventRateLimit = {
        apiVersion = "eventratelimit.admission.k8s.io/v1alpha1";
        kind = "Configuration";
        limits = [{ type = "Namespace"; qps = 50; burst = 100; } { type = "Server"; qps = 500; burst = 2000; }];
      };
      PodSecurity = {
        apiVersion = "pod-security.admission.config.k8s.io/v1";
        kind = "PodSecurityConfiguration";
        defaults = { enforce = "baseline"; warn = "baseline"; };
        exemptions.namespaces = [ "kube-system" ];
      };
    };

    kubelet.settings = kubelet;
    k3s.kubeletSettings = kubelet;
  };
}
