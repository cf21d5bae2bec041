//! Keys that people bring from Compose and from CI files, and what a recipe has in their place.

/// Why a job or a service has no such key, and what to use.
pub fn advice(key: &str) -> Option<&'static str> {
    Some(match key {
        "ports" | "expose" => {
            "a pack cannot open a port on the host, and a job reaches every port of a service by the \
             service's name; remove it, and use `ocdock shell -p PORT` to connect from the host"
        }
        "volumes" | "volumes_from" | "mounts" => {
            "a pack cannot mount a host path; use `checkout: true` for the project's files, `files` for \
             the pack's, `cache` for a folder that outlives the job, and `artifacts` for results"
        }
        "tmpfs" => "a container's disk is discarded with it; remove it, or use `shm` for a larger /dev/shm",
        "depends_on" | "links" => {
            "use `needs`, which waits until each service in it is ready; a job waits for all its services"
        }
        "environment" | "variables" => "use `env`, with `NAME: value` for each variable",
        "env_file" => "a pack reads no file of the host; use `env`, or `pass_env` for host variables",
        "secrets" => "use `auth` for a login, or `random` for a password that the containers share",
        "healthcheck" => {
            "use `ready` in a service, as in `ready: { run: pg_isready }`; \
             without it, the image's own HEALTHCHECK is waited for"
        }
        "privileged" | "cap_add" | "devices" | "security_opt" | "sysctls" | "pid" | "ipc" | "gpus" => {
            "a pack cannot give itself privileges; a job that starts containers can use `docker: true`, \
             which runs with --allow-privileged"
        }
        "network_mode" | "networks" | "extra_hosts" => {
            "a job and its services share a private network; use `network: none` to close the way out, \
             or --host-port to reach a port of the host"
        }
        "container_name" | "hostname" => {
            "remove it: a service's host name is its name, and the job's is `job`"
        }
        "build" | "dockerfile" => "put the Dockerfile in the pack's `images/NAME/`, and write `image: NAME`",
        "entrypoint" => "use `command`, which replaces the image's entrypoint, or `args`, which keeps it",
        "restart" => "nothing is restarted within a job; use the job's `retries`, or `ready: { exit: 0 }`",
        "init" | "stdin_open" | "labels" | "logging" => "ocdock sets this itself; remove it",
        "platform" => "the platform is the same for the whole run; use --platform",
        "working_dir" | "working-directory" => "use `workdir`",
        "shm_size" => "use `shm`",
        "mem_limit" | "deploy" => "use `memory` and `cpus` for limits",
        "steps" | "script" => "use `run`, with one command on each line",
        "before_script" => "use `setup` for what installs dependencies, and `run` for the rest",
        _ => return None,
    })
}
