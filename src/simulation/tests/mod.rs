mod event_loop;
mod plan;
mod seeds;
mod static_ips;
mod support;
