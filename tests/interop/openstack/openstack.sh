#!/bin/bash
# A small real OpenStack for tests: Keystone, Nova, Neutron, Placement and
# Glance from Debian 12's packages (Zed), on SQLite, listening on 127.0.0.1.
#
#   openstack.sh install    install the missing Debian packages (needs root, network)
#   openstack.sh DIR        install, start, seed sample data, write DIR/seed.json
#   openstack.sh DIR down   stop the processes that `openstack.sh DIR` started
#
# `openstack.sh DIR` leaves a running lab alone. Otherwise it starts from fresh sample
# data with new ids, because the fake hypervisor forgets its guests on exit.
# The ports are fixed and the passwords are public, so prefer to run it, and
# its clients, in a network namespace with only loopback (after `install`).
#
# Not real: the hypervisor (Nova's fake driver), the message bus (in memory)
# and the data plane (ports are bound and ACTIVE, but carry no traffic).
set -euo pipefail

PACKAGES=(python3-keystone python3-nova python3-neutron python3-placement python3-glance)
declare -A PORT=([keystone]=5000 [placement]=8778 [glance]=9292 [neutron]=9696 [nova]=8774)
HERE=$(dirname "$(realpath "$0")")
PYTHON=/usr/bin/python3 # Debian's own: others do not see the packages
AUTH_URL=http://127.0.0.1:${PORT[keystone]}/v3
REGION=RegionOne
PASSWORD=lab-password
START_TIMEOUT=${START_TIMEOUT:-300} # seconds for each service

say() { echo "[${SECONDS}s] $*" >&2; }
die() { say "error: $*"; exit 1; }
usage() { echo "usage: $0 install | DIR | DIR down" >&2; exit 2; }

# ---------------------------------------------------------------- packages

install_packages() (
    missing=()
    for package in "${PACKAGES[@]}"; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || exit 0

    # Keep dependencies (open-iscsi, for one) from starting their daemons.
    # A policy that is already there is the administrator's, and stays.
    policy=/usr/sbin/policy-rc.d
    if [[ ! -e $policy ]]; then
        trap 'rm -f "$policy"' EXIT
        printf '#!/bin/sh\nexit 101\n' >"$policy"
        chmod +x "$policy"
    fi
    say "installing ${missing[*]}"
    export DEBIAN_FRONTEND=noninteractive
    apt-get -q -o DPkg::Lock::Timeout=600 update
    apt-get -qy -o DPkg::Lock::Timeout=600 install --no-install-recommends "${missing[@]}"
)

# --------------------------------------------------------------- processes

# A pid file holds the pid and its start time, so a reused pid is never hit.
start_time() { sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | awk '$1 != "Z" { print $20 }'; }

# Prints the pid of service $1, or fails if it is not running.
pid_of() {
    local pid started
    [[ -f $DIR/run/$1.pid ]] && read -r pid started <"$DIR/run/$1.pid" &&
        [[ -n $started && $(start_time "$pid") == "$started" ]] && echo "$pid"
}

# start NAME COMMAND...: each service leads a process group, with its workers.
start() {
    local name=$1
    shift
    setsid "$@" </dev/null >"$DIR/log/$name.log" 2>&1 &
    echo "$! $(start_time $!)" >"$DIR/run/$name.pid"
}

listening() { (: <>"/dev/tcp/127.0.0.1/${PORT[$1]}") 2>/dev/null; }

await() {
    local name deadline
    for name; do
        deadline=$((SECONDS + START_TIMEOUT))
        until listening "$name"; do
            pid_of "$name" >/dev/null || die "$name exited; see $DIR/log/$name.log"
            ((SECONDS < deadline)) || die "$name is not listening; see $DIR/log/$name.log"
            sleep 0.5
        done
        say "$name is listening on ${PORT[$name]}"
    done
}

all_running() {
    local name
    for name in "${!PORT[@]}"; do pid_of "$name" >/dev/null || return 1; done
}

# No graceful shutdown: the next start discards the data anyway.
down() {
    local name pid
    for name in "${!PORT[@]}"; do
        if pid=$(pid_of "$name"); then
            kill -KILL -- "-$pid"
            while pid_of "$name" >/dev/null; do sleep 0.1; done
        fi
        rm -f "$DIR/run/$name.pid"
    done
    rm -f "$DIR/run/ready"
}

# ----------------------------------------------------------- configuration

# credentials SECTION...: how one service logs in to call another.
credentials() {
    local section
    for section; do
        cat <<EOF
[$section]
auth_type = password
auth_url = $AUTH_URL
username = admin
password = $PASSWORD
project_name = admin
user_domain_id = default
project_domain_id = default
region_name = $REGION
EOF
        [[ $section != keystone_authtoken ]] || cat <<EOF
www_authenticate_uri = $AUTH_URL
interface = public
# By default a revoked token goes on working for five minutes.
token_cache_time = 3
EOF
    done
}

# database SECTION NAME
database() {
    printf '[%s]\nconnection = sqlite:///%s/db/%s.db\nsqlite_synchronous = false\n' "$1" "$DIR" "$2"
}

write_config() {
    local locks="[oslo_concurrency]"$'\n'"lock_path = $DIR/run" key
    for key in 0 1; do
        head -c 32 /dev/urandom | base64 | tr -d '\n' | tr '+/' '-_' >"keys/$key"
    done

    cat >etc/keystone.conf <<EOF
$(database database keystone)
[identity]
password_hash_rounds = 4
[cache]
backend = oslo_cache.dict
[fernet_tokens]
key_repository = $DIR/keys
[fernet_receipts]
key_repository = $DIR/keys
[credential]
key_repository = $DIR/keys
EOF

    cat >etc/placement.conf <<EOF
$(database placement_database placement)
sync_on_startup = true
$(credentials keystone_authtoken)
EOF

    cat >etc/glance.conf <<EOF
[DEFAULT]
bind_host = 127.0.0.1
bind_port = ${PORT[glance]}
workers = 0
node_staging_uri = file://$DIR/state/staging
[glance_store]
stores = file
default_store = file
filesystem_store_datadir = $DIR/state/images
[paste_deploy]
config_file = $DIR/etc/paste.ini
flavor = keystone
$locks
$(database database glance)
$(credentials keystone_authtoken)
EOF

    cat >etc/neutron.conf <<EOF
[DEFAULT]
bind_host = 127.0.0.1
bind_port = ${PORT[neutron]}
api_workers = 0
api_paste_config = $DIR/etc/paste.ini
state_path = $DIR/state
transport_url = fake://
core_plugin = ml2
service_plugins = router
dhcp_agent_notification = false
[ml2]
type_drivers = local
tenant_network_types = local
mechanism_drivers = always_active
extension_drivers = port_security
[quotas]
quota_driver = neutron.db.quota.driver_null.DbQuotaDriverNull
$locks
$(database database neutron)
$(credentials keystone_authtoken nova)
EOF

    cat >etc/nova.conf <<EOF
[DEFAULT]
host = lab
my_ip = 127.0.0.1
osapi_compute_listen = 127.0.0.1
osapi_compute_listen_port = ${PORT[nova]}
state_path = $DIR/state
transport_url = fake://
compute_driver = fake.FakeDriver
[wsgi]
api_paste_config = $DIR/etc/paste.ini
[vnc]
enabled = false
[quota]
driver = nova.quota.NoopQuotaDriver
$locks
$(database database nova)
$(database api_database nova_api)
$(credentials keystone_authtoken neutron placement)
EOF

    cp "$HERE/paste.ini" etc

    # Neutron's own test driver also gives ACTIVE ports, but only on a host
    # with a magic name, and it asserts on every call.
    mkdir -p lib/always_active-1.dist-info
    printf 'Name: always-active\nVersion: 1\n' >lib/always_active-1.dist-info/METADATA
    printf '[neutron.ml2.mechanism_drivers]\nalways_active = always_active:Driver\n' \
        >lib/always_active-1.dist-info/entry_points.txt
    cp "$HERE"/{always_active,run_nova}.py lib
}

# --------------------------------------------------------------- databases

schema_keystone() {
    "$PYTHON" /usr/bin/keystone-manage --config-file etc/keystone.conf db_sync
    "$PYTHON" /usr/bin/keystone-manage --config-file etc/keystone.conf bootstrap \
        --bootstrap-password "$PASSWORD" --bootstrap-region-id "$REGION" \
        --bootstrap-public-url "$AUTH_URL" --bootstrap-internal-url "$AUTH_URL"
}

schema_glance() { "$PYTHON" -m glance.cmd.manage --config-file etc/glance.conf db_sync; }

schema_neutron() { "$PYTHON" "$HERE/schema.py" neutron; }

schema_nova() { "$PYTHON" "$HERE/schema.py" nova; }

# Builds empty databases once and keeps them in schema/ for later starts.
create_databases() {
    local name failed=
    local -A job
    if [[ -d schema ]]; then
        cp schema/*.db db/
        return
    fi
    say "creating the databases"
    for name in keystone glance neutron nova; do
        "schema_$name" >"log/schema-$name.log" 2>&1 &
        job[$name]=$!
    done
    for name in "${!job[@]}"; do wait "${job[$name]}" || failed+=" $DIR/log/schema-$name.log"; done
    [[ -z $failed ]] || die "could not create the databases; see$failed"
    "$PYTHON" "$HERE/schema.py" wal
    cp -r db state/schema && mv state/schema schema
}

# -------------------------------------------------------------------- main

up() {
    local name
    if [[ -e $DIR/run/ready ]] && all_running; then
        listening keystone || die "the lab in $DIR is running in another network namespace"
        say "already running; see $DIR/seed.json"
        return
    fi
    # Subdirectories are wiped below, so accept only a directory of our own.
    [[ -e $DIR/.openstack-lab || -z $(ls -A "$DIR" 2>/dev/null) ]] ||
        die "$DIR is neither empty nor a lab directory"
    install_packages
    down
    for name in "${!PORT[@]}"; do
        ! listening "$name" || die "port ${PORT[$name]} ($name) is already in use"
    done

    umask 077
    mkdir -p "$DIR"
    cd "$DIR"
    touch .openstack-lab
    rm -rf db state seed.json
    mkdir -p db etc keys lib log run state
    export HOME=$DIR XDG_CACHE_HOME=$DIR/state/cache TMPDIR=$DIR/state PYTHONPATH=$DIR/lib
    export no_proxy=127.0.0.1 NO_PROXY=127.0.0.1
    export AUTH_URL REGION PASSWORD
    for name in "${!PORT[@]}"; do export "${name^^}_URL=http://127.0.0.1:${PORT[$name]}"; done
    export OS_KEYSTONE_CONFIG_DIR=$DIR/etc OS_PLACEMENT_CONFIG_DIR=$DIR/etc
    trap down EXIT # leave nothing running after a failed start
    write_config
    create_databases

    start keystone "$PYTHON" /usr/bin/keystone-wsgi-public --host 127.0.0.1 --port "${PORT[keystone]}"
    start placement "$PYTHON" /usr/bin/placement-api --host 127.0.0.1 --port "${PORT[placement]}"
    start glance "$PYTHON" -m glance.cmd.api --config-file "$DIR/etc/glance.conf"
    start neutron "$PYTHON" -c 'from neutron.cmd.eventlet.server import main; main()' \
        --config-file "$DIR/etc/neutron.conf"
    await keystone
    "$PYTHON" "$HERE/seed.py" identity
    await placement # Nova needs it, and its catalog entry, to start
    start nova "$PYTHON" "$DIR/lib/run_nova.py" --config-file "$DIR/etc/nova.conf"
    await glance neutron nova
    "$PYTHON" "$HERE/seed.py" resources

    touch run/ready
    trap - EXIT
    say "ready; addresses, credentials and ids are in $DIR/seed.json"
}

case "$#:${1-}:${2-}" in
1:install:) install_packages ;;
1:down: | 1:-*) usage ;;
1:?*:) DIR=$(realpath -m -- "$1") && up ;;
2:?*:down) DIR=$(realpath -m -- "$1") && down ;;
*) usage ;;
esac
