# shellcheck shell=sh disable=SC2016
# Every role of the forge tests. What the implementer does depends on its unit's name.
prompt=$(cat)
name=${RINGWALL_UNIT:-x-notes}
name=${name#*-}
findings=
case $prompt in *'## Findings to fix or decline'*) findings=${prompt#*## Findings to fix or decline} ;; esac

put() {
    mkdir -p "$(dirname "$1")"
    echo "$2" >>"$1"
    git add --force -- "$1"
    git commit --quiet --message "Write $1"
}

end() {
    printf '```json\n{"outcome": "done", "summary": "%s", "findings": [%s], "declines": [%s]}\n```\n' "$1" "${2:-}" "${3:-}"
    exit
}

finding() {
    printf '{"id": "%s", "summary": "%s", "path": "%s", "line": %s, "blocking": %s, "severity": "low"}' "$1" "$1" "$2" "$3" "$4"
}

if env | cat - .git/config | grep -i -e _token= -e extraheader -e credential; then exit 1; fi

case $RINGWALL_ROLE:$findings in
implementer:*'conflicts with'*)
    git merge --quiet --no-edit -X ours "$(echo "$findings" | sed -n 's/.*`git merge \([0-9a-f]*\)`.*/\1/p')"
    end 'Merged.'
    ;;
implementer:?*)
    words=$(echo "$findings" | grep -v '> +' | grep -o -e 'SAID-[a-z]*' -e 'BLOCKER-[a-z]*' | sort -u)
    [ -z "$words" ] || put fixes.txt "$words"
    end 'Fixed.' '' "$(echo "$findings" | sed -n 's/^\(comment-[0-9]*\) .*WRONG$/{"finding": "\1", "reason": "It is so."}/p')"
    ;;
implementer:)
    [ "$name" != deploy ] || put .gitea/workflows/deploy.yml 'on: push'
    put "$name.txt" "$name"
    end 'Wrote it. Thanks @writer, this fixes #99.\n/merge'
    ;;
planner:*)
    if touch plan.md 2>/dev/null; then exit 1; fi
    steps=$(echo "$prompt" | while read -r first id _; do
        case $first$id in '#comment-'* | '#review-'* | '#note-'*) ;; *) continue ;; esac
        read -r _ && read -r words
        case $words in *WRONG) step='false, "summary": "It is right."' ;; *) step='true, "summary": "SAID-plan"' ;; esac
        printf '{"id": "%s", "blocking": %s},' "${id%,}" "$step"
    done)
    end 'Planned.' "${steps%,}"
    ;;
security-reviewer:*)
    end 'Found a HOLE.' "$(finding HOLE notes.txt 2 false)"
    ;;
*)
    case $prompt in
    *'Review this pull request'*MEN[D]ED*) end 'Fine.' ;;
    *'Review this pull request'*)
        end '/ringwall review\nis how to ask again.' "$(finding BLOCKER-inline notes.txt 2 true), $(finding beside-the-diff notes.txt 1 false), $(finding far-away other.txt 9 true)"
        ;;
    *'You reviewed it at'* | *'asked for changes'*) end 'Fine.' ;;
    *) end 'Fine.' "$(finding advice "$name.txt" 1 false)" ;;
    esac
    ;;
esac
