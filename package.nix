{ lib, installShellFiles, python3Packages }:

python3Packages.buildPythonApplication {
  pname = "kubegen";
  version = lib.head (builtins.match ''.*__version__ = "([^"]+)".*'' (builtins.readFile ./kubegen/__init__.py));
  pyproject = true;

  src = lib.fileset.toSource {
    root = ./.;
    fileset = lib.fileset.unions [ ./LICENSE ./README.md ./kubegen ./modules ./node ./pyproject.toml ./templates ];
  };

  build-system = [ python3Packages.hatchling ];
  nativeBuildInputs = [ installShellFiles ];
  # nixpkgs adds all of Ansible's collections to its core, and `kubegen import` needs none of them.
  dependencies = with python3Packages;
    [ (ansible-core.override { ansible = null; }) click cryptography jinja2 psutil pydantic pyyaml rich ruamel-yaml ];
  pythonImportsCheck = [ "kubegen.cli" "kubegen.project.job" ];

  postInstall = ''
    for shell in bash fish zsh; do
      installShellCompletion --cmd kubegen --$shell <($out/bin/kubegen completion $shell)
    done
  '';

  meta = {
    description = "One YAML inventory in; a NixOS flake, its keys and a Kubernetes cluster out";
    license = lib.licenses.mit;
    mainProgram = "kubegen";
  };
}
