//! How `record -p` reaches a JVM, and what it refuses. The functions are in `programs/attach.sh`.

use support::Folder;

use crate::jvms;

const ODD_AGENT: &str =
    "mkdir odd; jni_library $TESTS/java/programs/odd_agent.c -o odd/libstackbeat.so";
const QUIT_AGENT: &str = "jni_library $TESTS/java/programs/quit_agent.c -pthread -o quit.so";
const LOOKALIKE: &str = "cc $TESTS/java/programs/lookalike.c -o lookalike";

#[track_caller]
fn run_in(folder: &Folder, script: &str) {
    folder.run(&format!("source $TESTS/java/programs/attach.sh\n{script}"));
}

#[track_caller]
fn run(script: &str) {
    run_in(&jvms::compiled_by(8, "Unaware.java"), script);
}

#[test]
fn every_jdk_gives_java_stacks_and_loads_one_copy_even_after_its_socket_is_removed() {
    for jvm in jvms::all() {
        run(&format!(
            "start {} Unaware work
            record_work; record_briefly
            rm /tmp/.java_pid$pid; record_briefly
            has_one_copy_and_no_files; finish",
            jvm.java
        ));
    }
}

#[test]
fn root_and_its_own_user_reach_an_ordinary_users_jvm() {
    run(r#"start "${ordinary[@]}" java Unaware work
        record_work; record_briefly "${ordinary[@]}"; record_briefly
        has_one_copy_and_no_files; finish"#);
}

/// Its `/tmp` is `noexec`, and its `/var/tmp` is a link that leads nowhere outside it.
#[test]
fn a_jvm_in_a_container_is_reached_from_outside_and_from_inside() {
    run(
        r#"start "${ordinary[@]}" unshare --map-root-user --pid --mount-proc --net --fork bash -ec '
            mount -t tmpfs none /var; mkdir /var/{app,scratch}; ln -s /var/scratch /var/tmp
            cp Unaware.class bin/stackbeat /var/app; cd /var/app
            mount -t tmpfs -o noexec none /tmp
            exec java Unaware work'
        record_work "${ordinary[@]}"; record_briefly
        "${ordinary[@]}" nsenter --target $pid --user --preserve-credentials --mount --pid --net --wd \
            ./stackbeat record -q -p 1 --duration 10ms
        [[ -s /proc/$pid/cwd/stackbeat.sbt && $(copies) == /var/scratch/* ]]
        left=$(find /proc/$pid/root/{tmp,var/scratch} -name '*stackbeat*')
        [[ -z $left ]] || fail "$left is left"
        has_one_copy_and_no_files; finish"#,
    );
}

/// A JVM that was given the path would wait at the pipe for good.
#[test]
fn a_deleted_librarys_path_is_not_named_once_others_can_write_to_it() {
    run(r#"start java Unaware idle; record_briefly
        taken=$(dirname "$(copies)")
        mkdir -m 777 "$taken"; mkfifo "$taken/libstackbeat.so"
        status=0; record_briefly && record_briefly || status=$?
        rm -r "$taken"
        ((status == 0 && $(copies | wc -l) == 2)); finish"#);
}

#[test]
fn a_program_that_embeds_a_jvm_is_reached_only_without_a_sigquit() {
    let script = r#"jdk=$(dirname "$(dirname "$(readlink -f "$(command -v javac)")")")
        cc -I$jdk/include -I$jdk/include/linux $TESTS/java/programs/embedder.c -ldl -o embedder
        new=$jdk/lib/server/libjvm.so
        old=$(find -L $TOOLS/jdk8/ -path '*/amd64/server/libjvm.so' -o -path '*/aarch64/server/libjvm.so' | sed -n 1p)
        for way in "./embedder $new handler" "./embedder $new sigwait" "./embedder $old handler" \
            "./embedder $old no-vm" "LD_PRELOAD=$jdk/lib/libjli.so ./embedder $new handler"; do
            start $way; refused -XX:+StartAttachListener
            [[ ! -e /tmp/.attach_pid$pid ]]; finish
        done
        start _JAVA_OPTIONS=-XX:+StartAttachListener ./embedder $new handler
        wait_until test -S /tmp/.java_pid$pid; record_briefly; finish
        start LD_PRELOAD=$LIB/libstackbeat.so STACKBEAT_OPTIONS=standby ./embedder $new handler
        record_briefly; finish"#;
    run_in(&Folder::new(), script);
}

#[test]
fn a_library_that_waits_for_sigquit_or_handles_it_on_standby_gets_none() {
    run(&format!(
        "{QUIT_AGENT}
        for java in $TOOLS/jdk8/bin/java java; do
            start env --block-signal=QUIT $java -agentpath:$PWD/quit.so=sigwait Unaware idle
            record_briefly; finish
        done
        start LD_PRELOAD=$LIB/libstackbeat.so STACKBEAT_OPTIONS=standby \
            java -agentpath:$PWD/quit.so=handler Unaware work
        record_work; finish"
    ));
}

#[test]
fn what_a_stalled_jvm_is_left_with_is_named_and_removed_by_the_next_call() {
    run(&format!(
        r#"{QUIT_AGENT}
        start java -agentpath:$PWD/quit.so=swallow Unaware idle
        interrupt_after grep swallowed log
        grep -F "/tmp/.attach_pid$pid stays" message; [[ -e /tmp/.attach_pid$pid ]]
        record_briefly; has_one_copy_and_no_files

        stall_listener; folder=$(dirname "$(copies)")
        interrupt_after test -d $folder
        grep -F "$folder stays" message; [[ -d $folder ]]
        resume_listener; record_briefly; has_one_copy_and_no_files; finish"#
    ));
}

#[test]
fn a_link_in_the_place_of_the_librarys_folder_is_not_followed() {
    run(r#"mkdir elsewhere; touch elsewhere/libstackbeat.so
        start java Unaware idle; stall_listener
        swap() {
            folder=$(echo /tmp/stackbeat-$pid-*)
            [[ -s $folder/libstackbeat.so ]] && mv $folder $folder.moved && ln -s $PWD/elsewhere $folder
        }
        interrupt_after swap
        rm $folder; rmdir $folder.moved
        [[ -e elsewhere/libstackbeat.so ]] || fail 'the file behind the link is gone'
        resume_listener; finish"#);
}

/// As in a pod, `/tmp` has mode 0777 and no other folder will do. Only root can add a second user.
#[test]
fn a_volume_that_anyone_may_write_to_is_used_unless_another_user_can_reach_it() {
    run(r#"unshare=(unshare --mount); ((EUID == 0)) || unshare+=(--map-root-user)
        mkdir -p pods/volume; chmod 700 pods; chmod 777 pods/volume
        start "${unshare[@]}" bash -ec '
            mount -t tmpfs -o mode=755,noexec none /var; cp Unaware.class /var
            mount -t tmpfs -o noexec none /dev/shm
            mount --bind pods/volume /tmp; cd /var
            exec java Unaware idle'
        if ((EUID == 0)); then
            # beside PREFIX... starts another user's process.
            beside() {
                "$@" "${ordinary[@]}" sleep 180 >/dev/null 2>&1 & other=$!
                wait_until grep -x sleep /proc/$other/comm
            }
            for way in "nsenter --target $pid --mount" "nsenter --target $pid --mount unshare --mount"; do
                beside $way; refused '/tmp: other users can replace its files'
                kill $other; wait $other || true
            done
            # A user of the host is kept out only by the folder above the volume.
            beside env; chmod 755 pods; refused '/tmp: other users can replace its files'
            chmod 700 pods; record_briefly; kill $other
        fi
        record_briefly; record_briefly
        [[ $(copies) == /tmp/* ]]; has_one_copy_and_no_files; finish"#);
}

#[test]
fn a_jvm_with_attach_disabled_gets_no_signal_wherever_the_flag_is() {
    run(r#"flag=-XX:+DisableAttachMechanism
        echo $flag >options; echo "${flag#-XX:}" >flags
        for way in "java $flag" "_JAVA_OPTIONS=$flag java" "java @options" "java -XX:Flags=flags"; do
            start $way -XX:-UsePerfData Unaware idle; refused $flag; finish
        done
        # Now only the JVM's counters can tell.
        start java @options Unaware idle; rm options; refused $flag; finish"#);
}

#[test]
fn a_jvm_that_cannot_be_attached_to_is_reached_on_standby() {
    run("for flag in -XX:+DisableAttachMechanism -XX:-EnableDynamicAgentLoading; do
            start LD_PRELOAD=$LIB/libstackbeat.so STACKBEAT_OPTIONS=standby java $flag Unaware work
            record_work; finish
        done");
}

#[test]
fn a_jvm_that_leaves_signals_alone_is_reached_only_while_it_has_its_socket() {
    run("start java -Xrs Unaware idle; record_briefly
        rm /tmp/.java_pid$pid; refused 'has been removed'; finish");
}

#[test]
fn a_stale_socket_is_replaced_and_other_things_in_its_place_are_named() {
    run(r#"start java Unaware idle
        socket=/tmp/.java_pid$pid
        touch $socket; refused "$socket is not a socket"; rm $socket
        # It leaves its socket behind.
        /usr/bin/python3 -c 'import socket, subprocess, sys
listener = socket.socket(socket.AF_UNIX); listener.bind(sys.argv[1]); listener.listen()
subprocess.run(sys.argv[2:])' $socket stackbeat record -p $pid --duration 10ms 2>message
        grep 'is the socket of another process' message
        record_briefly; finish"#);
}

#[test]
fn a_jvms_refusal_is_shown_with_its_remedy() {
    run(&format!(
        "for java in java $TOOLS/jdk25/bin/java; do
            start $java -XX:-EnableDynamicAgentLoading Unaware idle
            refused 'start it with -XX:+EnableDynamicAgentLoading'; finish
        done
        {ODD_AGENT}
        for java in $TOOLS/jdk8/bin/java java; do
            start ON_ATTACH=refuse $java -agentpath:$PWD/odd/libstackbeat.so Unaware idle
            refused 'an older libstackbeat.so'; finish
        done
        # The library needs this one, and JDK 8 does not.
        mkdir broken; touch broken/libgcc_s.so.1
        start LD_LIBRARY_PATH=$PWD/broken $TOOLS/jdk8/bin/java Unaware idle
        refused 'could not load the library'; finish"
    ));
}

#[test]
fn a_call_ends_with_the_jvm_or_at_a_signal() {
    run(&format!(
        r#"{ODD_AGENT}
        start ON_ATTACH=hang java -agentpath:$PWD/odd/libstackbeat.so Unaware idle
        env --default-signal stackbeat record -p $pid 2>message &
        wait_until grep hanging log
        kill -INT $!; wait $! || true
        grep 'interrupted while calling' message; finish
        start ON_ATTACH=exit java -agentpath:$PWD/odd/libstackbeat.so Unaware idle
        refused 'ended before the recording could start'
        wait $job; trap - EXIT; rm /tmp/.java_pid$pid"#
    ));
}

#[test]
fn a_jvm_that_is_stopped_or_profiled_already_is_refused() {
    run(r#"start java -agentpath:$LIB/libstackbeat.so=file=own.sbt Unaware idle
        refused 'is already being recorded'
        thread=$(ls /proc/$pid/task | grep -vx $pid | sed -n 1p)
        refused "is a thread of process $pid" $thread
        kill -STOP $pid; wait_until grep 'State:.T' /proc/$pid/status
        refused "kill -CONT $pid"; kill -CONT $pid; finish
        start stackbeat record -q java Unaware idle
        refused 'started under `stackbeat record`'; finish"#);
}

#[test]
fn a_process_that_only_looks_like_a_jvm_or_like_one_on_standby_gets_no_signal() {
    let script = format!(
        "{LOOKALIKE}
        start ./lookalike stackbeat-wait
        refused 'LD_PRELOAD=/path/to/libstackbeat.so STACKBEAT_OPTIONS=standby'; finish
        mkdir -p lib/server; cc -shared -xc /dev/null -o lib/server/libjvm.so
        start LD_PRELOAD=$PWD/lib/server/libjvm.so ./lookalike 'Signal Dispatch'
        refused 'is not HotSpot'; finish"
    );
    run_in(&Folder::new(), &script);
}

#[test]
fn a_process_on_standby_is_reached_though_its_user_cannot_look_into_it() {
    let script = format!(
        r#"{LOOKALIKE}
        # A program that its user cannot read is not dumpable.
        chmod 111 lookalike; install $LIB/libstackbeat.so .
        start "${{ordinary[@]}}" env LD_PRELOAD=$PWD/libstackbeat.so STACKBEAT_OPTIONS=standby ./lookalike idle
        if "${{ordinary[@]}}" cat /proc/$pid/maps; then fail 'it is dumpable'; fi
        record_briefly "${{ordinary[@]}}"; finish"#
    );
    run_in(&Folder::new(), &script);
}

#[test]
fn a_pid_without_a_living_process_is_refused() {
    let script = r#"refused 'there is no process' $(</proc/sys/kernel/pid_max)
        start /usr/bin/python3 -uc 'import os, time
os.fork() or os._exit(0)
os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
print("ready"); time.sleep(180)'
        refused 'is a zombie' $(pgrep -P $pid); finish"#;
    run_in(&Folder::new(), script);
}
