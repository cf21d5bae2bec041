# Turns the output of `cargo test` into JUnit XML, which stable Rust cannot write by itself.

function xml(text) {
    gsub(/&/, "\\&amp;", text)
    gsub(/</, "\\&lt;", text)
    gsub(/>/, "\\&gt;", text)
    gsub(/"/, "\\&quot;", text)
    gsub(/[\001-\010\013-\037]/, "", text)
    return text
}

/^ +(Running|Doc-tests) / {
    suite = $0
    sub(/^ +(Running (unittests )?)?/, "", suite)
    sub(/ \([^()]*\)$/, "", suite)
    binary++
    failed = ""
    next
}

/^---- .* stdout ----$/ {
    failed = substr($0, 6, length($0) - 17)
    next
}

/^(failures:$|test result: )/ { failed = "" }

failed != "" {
    output[binary, failed] = output[binary, failed] $0 "\n"
    if (!((binary, failed) in message) && (after_panic || /^(Error|note: test did not panic)/)) message[binary, failed] = $0
    after_panic = /panicked at /
    next
}

/^test .* \.\.\. (ok|FAILED|ignored(, .*)?)$/ {
    at = index($0, " ... ")
    name[++count] = substr($0, 6, at - 6)
    sub(/ - should panic$/, "", name[count])
    result[count] = substr($0, at + 5)
    suite_of[count] = suite
    binary_of[count] = binary
}

END {
    print "<testsuite name=\"cargo test\">"
    for (i = 1; i <= count; i++) {
        printf "<testcase classname=\"%s\" name=\"%s\">", xml(suite_of[i]), xml(name[i])
        if (result[i] == "FAILED") {
            printf "<failure message=\"%s\">", xml(message[binary_of[i], name[i]])
            print xml(output[binary_of[i], name[i]]) "</failure>"
        } else if (result[i] != "ok") {
            printf "<skipped/>"
        }
        print "</testcase>"
    }
    print "</testsuite>"
}
