# An AWS cluster: an on-demand head that drives sweeps, and spot GPU workers that come and go. See docs/cluster.md.
# Fill in the values marked CHANGE, then from this folder:
#
#   ray up cluster.yaml
#   ray attach cluster.yaml --tmux                  then: cd orbis && python -m orbis_ray.sweep ablations/component.yaml
#   ray exec cluster.yaml -p 5000 'orbis-ray ui'    MLflow, at http://localhost:5000
#   ray down cluster.yaml
cluster_name: orbis
max_workers: 16
upscaling_speed: 4.0
idle_timeout_minutes: 5
auth_mode: token

# The security group that `ray up` makes admits SSH, and traffic between the nodes. Nothing else is reachable.
provider:
  type: aws
  region: us-west-2
  availability_zone: us-west-2a,us-west-2b,us-west-2c
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # no trial competes with the driver for memory
    node_config:
      InstanceType: m6i.xlarge
      ImageId: &image ami-00000000000000000  # CHANGE: an Ubuntu 24.04 image with NVIDIA's driver 580 or later, in your region
      IamInstanceProfile: {Name: orbis-head}  # CHANGE, or create it as docs/cluster.md says
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true}}
  spot_gpu:  # these need 128 vCPUs of the quota "All G and VT Spot Instance Requests", which is 0 in a new account
    min_workers: 0
    max_workers: 16
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g5.2xlarge
      InstanceMarketOptions: {MarketType: spot}
      ImageId: *image
      IamInstanceProfile: {Name: orbis-worker}  # CHANGE, or create it as docs/cluster.md says
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:  # with room for the node's copy of the images that it reads
        - DeviceName: /dev/sda1  # gp3 gives 125 MB/s and 3,000 reads a second unless more is paid for
          Ebs: {VolumeSize: 300, VolumeType: gp3, Throughput: 500, Iops: 6000, Encrypted: true}

# One by one, since Ray reads every byte of a mount, even of a virtual environment that it is told to exclude.
file_mounts:
  ~/orbis/orbis_ray: orbis_ray
  ~/orbis/ablations: ablations
  ~/orbis/search_spaces: search_spaces
  ~/orbis/cluster: cluster
  ~/orbis/pyproject.toml: pyproject.toml
  ~/orbis/README.md: README.md
  ~/orbis/LICENSE: LICENSE
rsync_exclude: ["**/__pycache__"]

initialization_commands:
  # A new instance runs its own updates at first, and `apt-get update` does not wait for their lock.
  - timeout 600 sh -c 'until sudo apt-get update -qq; do sleep 5; done'
  - sudo apt-get -o DPkg::Lock::Timeout=600 install -y -qq python3-venv tmux

# CHANGE the bucket. The device and precision are stated because no GPU is up yet when a sweep is planned.
setup_commands:
  - >-
    bash ~/orbis/cluster/setup.sh
    ORBIS_OUT=s3://my-bucket/runs DATA=s3://my-bucket/data ORBIS_DEVICE=cuda ORBIS_PRECISION=bf16 RAY_ADDRESS=auto
head_setup_commands:
  - pip install --quiet --constraint ~/orbis/cluster/constraints.txt boto3
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536;
    ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
    --include-dashboard=false --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
