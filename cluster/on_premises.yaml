# Machines of your own, which you reach by SSH and which share a disk or an S3-style server. See docs/cluster.md.
# Each needs Python 3.11 or later with venv, rsync, and NVIDIA's driver 580 or later if it has a GPU.
# Fill in the values marked CHANGE, then from the repository's root:
#
#   ray up cluster/on_premises.yaml
#
# Ray's ports ask for a token, but are not encrypted. Keep these machines behind a firewall that admits only SSH.
cluster_name: orbis
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: local
  head_ip: 192.0.2.10  # CHANGE
  worker_ips: [192.0.2.11, 192.0.2.12]  # CHANGE

auth:
  ssh_user: ubuntu  # CHANGE
  ssh_private_key: ~/.ssh/orbis_cluster  # CHANGE: a key for this cluster alone, since the head gets a copy

file_mounts:
  ~/orbis/orbis_ray: orbis_ray
  ~/orbis/ablations: ablations
  ~/orbis/search_spaces: search_spaces
  ~/orbis/cluster: cluster
  ~/orbis/pyproject.toml: pyproject.toml
  ~/orbis/README.md: README.md
  ~/orbis/LICENSE: LICENSE
rsync_exclude: ["**/__pycache__"]

initialization_commands: []

# CHANGE the two folders, which every machine must see at the same path, and the hardware if it differs.
setup_commands:
  - >-
    bash ~/orbis/cluster/setup.sh
    ORBIS_OUT=/shared/orbis/runs DATA=/shared/data ORBIS_DEVICE=cuda ORBIS_PRECISION=bf16 RAY_ADDRESS=auto
head_setup_commands: []
worker_setup_commands: []

# Autoscaler v1, since v2 counts the head as one of the workers, and would leave one machine out.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536;
    RAY_enable_autoscaler_v2=0 ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
    --include-dashboard=false --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
