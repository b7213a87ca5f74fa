//! The natives that find threads, and put them on the whitelist.

use jni_sys::{jint, jlong};
use stackbeat::Error;
use stackbeat_launch::hotspot::AttachTime;
use stackbeat_sampler::unwind::hotspot::threads::tid_of;
use stackbeat_sampler::{Nanos, Tid, sys};

use crate::calling::{ArtPeer, HotSpotPeer, natives};
use crate::{profiling, whitelist};

natives! {
    c"currentTid" fn current_tid() -> jint {
        stackbeat::thread_id() as jint
    }

    c"artPeerOf" fn art_peer_of(peer: ArtPeer) -> jlong {
        peer.0
    }

    c"hotSpotPeerOf" fn hotspot_peer_of(peer: HotSpotPeer) -> jlong {
        peer.0
    }

    c"tidOfHotSpotPeer" fn tid_of_hotspot_peer(peer: jlong) -> jint {
        profiling::attach_hotspot_tracer(AttachTime::Late);
        tid_of(peer as u64).map_or(0, |tid| tid.0 as jint)
    }

    c"sleepBriefly" fn sleep_briefly() {
        sys::sleep(Nanos::from_micros(100));
    }

    c"setWhitelisted" fn set_whitelisted(tid: Tid, is_listed: bool) -> Result<(), Error> {
        whitelist::set(tid, is_listed)
    }
}
